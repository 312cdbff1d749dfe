//! The vectorised paths from letters to codes, in arithmetic that needs no table in memory.

use pulp::{Simd, WithSimd};
use segre_phylo::{GAP, MISSING};
use segre_runtime::SimdLevel;

use crate::letters::INVALID;

pub(crate) const LANES: usize = 32;

/// The code of A, C, G, T, N or a gap; [`INVALID`] for all else.
#[inline(always)]
pub(crate) fn base_code(byte: u8) -> i8 {
    // At most one term is not zero.
    let term = |found: bool, code: i8| -i8::from(found) & (code ^ INVALID);
    let is = |letter: u8, code: i8| term(byte | 0x20 == letter, code);
    let bases = is(b'a', 0) | is(b'c', 1) | is(b'g', 2) | is(b't', 3);
    (bases | is(b'n', MISSING) | term(byte == b'-', GAP)) ^ INVALID
}

/// Gives a byte's code, or [`INVALID`] to leave it to a slower path.
pub(crate) trait Lookup: Copy {
    fn code(&self, byte: u8) -> i8;
}

/// The few letters that make up nearly all of a DNA file.
#[derive(Clone, Copy)]
pub(crate) struct Bases;

impl Lookup for Bases {
    #[inline(always)]
    fn code(&self, byte: u8) -> i8 {
        base_code(byte)
    }
}

/// Every letter, '-' and '?', each at the index of its last five bits; '-' takes the place of '@'.
#[derive(Clone, Copy)]
pub(crate) struct Letters([i8; 32]);

impl Letters {
    /// `codes` must be the same for both cases of a letter.
    pub fn new(codes: &[i8; 256]) -> Self {
        Self(std::array::from_fn(|index| match index as u8 {
            0 => codes[usize::from(b'-')],
            letter @ 1..=26 => codes[usize::from(b'@' + letter)],
            31 => codes[usize::from(b'?')],
            _ => INVALID,
        }))
    }
}

impl Lookup for Letters {
    #[inline(always)]
    fn code(&self, byte: u8) -> i8 {
        let is_known = ((byte | 0x20).wrapping_sub(b'a') < 26) | (byte == b'-') | (byte == b'?');
        let index = byte & u8::from(byte == b'-').wrapping_sub(1);
        // Each bit of the index halves the candidates.
        let half: [i8; 16] = halve(&self.0, index & 16);
        let quarter: [i8; 8] = halve(&half, index & 8);
        let eighth: [i8; 4] = halve(&quarter, index & 4);
        let pair: [i8; 2] = halve(&eighth, index & 2);
        let [code] = halve(&pair, index & 1);
        if is_known { code } else { INVALID }
    }
}

#[inline(always)]
fn halve<const N: usize>(codes: &[i8], bit: u8) -> [i8; N] {
    let (upper, mut kept) = (-i8::from(bit != 0), [0; N]);
    for (index, code) in kept.iter_mut().enumerate() {
        *code = codes[index] ^ (upper & (codes[index] ^ codes[index + N]));
    }
    kept
}

/// Encode what `lookup` knows, across line ends, as far as whole vectors reach. Returns the numbers
/// of bytes read and of codes written; `out` may be overwritten beyond those.
pub(crate) fn encode(
    simd: SimdLevel,
    lookup: impl Lookup,
    text: &[u8],
    out: &mut [i8],
) -> (usize, usize) {
    simd.dispatch(Encode { lookup, text, out })
}

struct Encode<'a, L> {
    lookup: L,
    text: &'a [u8],
    out: &'a mut [i8],
}

impl<L: Lookup> WithSimd for Encode<'_, L> {
    type Output = (usize, usize);

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Self::Output {
        let (mut read, mut written) = (0, 0);
        while let Some(&letters) = self.text[read..].first_chunk::<LANES>()
            && let Some(codes) = self.out[written..].first_chunk_mut::<LANES>()
        {
            let mut others = [0u8; LANES];
            for lane in 0..LANES {
                codes[lane] = self.lookup.code(letters[lane]);
                others[lane] = if codes[lane] == INVALID { u8::MAX } else { 0 };
            }
            if others.iter().fold(0, |any, other| any | other) == 0 {
                (read, written) = (read + LANES, written + LANES);
                continue;
            }
            let [low, high] = bytemuck::cast::<_, [u128; 2]>(others).map(u128::from_le);
            let zeros = if low == 0 { 128 + high.trailing_zeros() } else { low.trailing_zeros() };
            let valid = zeros as usize / 8;
            (read, written) = (read + valid, written + valid);
            match self.text[read..] {
                [b'\r', b'\n', ..] => read += 2,
                [b'\n' | b'\r', ..] => read += 1,
                _ => break,
            }
        }
        (read, written)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use segre_phylo::Alphabet;

    use super::*;

    #[test]
    fn letters_agree_with_their_table_on_every_byte() {
        let codes =
            std::array::from_fn(|byte| Alphabet::Protein.code(byte as u8).unwrap_or(INVALID));
        for byte in 0..=u8::MAX {
            assert_eq!(Letters::new(&codes).code(byte), codes[usize::from(byte)], "{byte}");
        }
    }

    proptest! {
        #[test]
        fn every_level_agrees_with_the_alphabet(text in "([ACGTNacgtn-]{0,70}(\n|\r\n|\r|R| )){0,6}") {
            for simd in SimdLevel::available() {
                let mut out = vec![0; text.len()];
                let (read, written) = encode(simd, Bases, text.as_bytes(), &mut out);
                let letters = text[..read].bytes().filter(|byte| !b"\r\n".contains(byte));
                let expected: Vec<_> = letters.map(|byte| Alphabet::Dna.code(byte).unwrap()).collect();
                prop_assert_eq!(&out[..written], expected);
                prop_assert!(text.len() - read < LANES || text[read..].starts_with(['R', ' ']));
            }
        }
    }
}
