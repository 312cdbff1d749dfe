//! Columns as short keys: each code takes the fewest bits that its range needs.

use std::ops::{Range, RangeInclusive};

#[derive(Clone, Copy)]
pub(super) struct Packing {
    lowest: i8,
    bits: usize,
    n_taxa: usize,
}

impl Packing {
    pub fn new(n_taxa: usize, codes: RangeInclusive<i8>) -> Self {
        let span = codes.end().abs_diff(*codes.start());
        // A power of two, so that no code straddles a byte.
        let bits = (8 - span.leading_zeros() as usize).next_power_of_two().max(2);
        Self { lowest: *codes.start(), bits, n_taxa }
    }

    /// The length of a key.
    pub fn n_words(self) -> usize {
        (self.n_taxa * self.bits).div_ceil(32).max(1)
    }

    /// The taxa whose codes go into one word of the key.
    pub fn taxa_of(self, word: usize) -> Range<usize> {
        word * 32 / self.bits..((word + 1) * 32 / self.bits).min(self.n_taxa)
    }

    /// Fill one word of each site's key; false if a code does not fit.
    #[inline(always)]
    pub fn pack<'a>(
        self,
        word: usize,
        row: impl Fn(usize) -> &'a [i8],
        bytes: &mut [Vec<u8>; 4],
        keys: &mut [u32],
    ) -> bool {
        // Shifting in byte lanes first moves four times as many codes per instruction.
        let bytes = bytes.each_mut().map(|plane| {
            plane.clear();
            plane.resize(keys.len(), 0);
            plane.as_mut_slice()
        });
        let mut seen = 0;
        for (place, taxon) in self.taxa_of(word).enumerate() {
            let (plane, shift) = (place * self.bits / 8, place * self.bits % 8);
            for (byte, code) in bytes[plane].iter_mut().zip(row(taxon)) {
                let offset = code.wrapping_sub(self.lowest) as u8;
                seen |= offset;
                *byte |= offset << shift;
            }
        }
        let [a, b, c, d] = bytes;
        for (key, (((&a, &b), &c), &d)) in keys.iter_mut().zip(a.iter().zip(&*b).zip(&*c).zip(&*d))
        {
            *key = u32::from_le_bytes([a, b, c, d]);
        }
        u32::from(seen) >> self.bits == 0
    }

    /// One taxon's codes, from the word of each key that holds them.
    #[inline(always)]
    pub fn unpack(self, taxon: usize, words: &[u32], codes: &mut [i8]) {
        let (shift, mask) = (taxon * self.bits % 32, (1u32 << self.bits) - 1);
        for (code, word) in codes.iter_mut().zip(words) {
            *code = ((word >> shift & mask) as i8).wrapping_add(self.lowest);
        }
    }
}
