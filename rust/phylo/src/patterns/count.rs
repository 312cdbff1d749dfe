//! Finding the distinct columns, in memory that grows with their number and not with the sites.

use std::ops::RangeInclusive;

use segre_runtime::{Context, Result, ensure, prefetch};

use super::packing::Packing;

/// Key words packed at a time: long runs along each row that still fit the second-level cache.
const BLOCK_WORDS: usize = 1 << 15;
const PREFETCH_DISTANCE: usize = 24;
const REMEDY: &str = "use fewer taxa or sites";

/// The distinct columns of an alignment, in order of first appearance.
pub struct Tally {
    packing: Packing,
    n_taxa: usize,
    keys: Vec<u32>,
    hashes: Vec<u32>,
    counts: Vec<u32>,
    /// Open addressing, written here because no library table lets us prefetch a slot. A slot
    /// holds a hash and its pattern's index plus one, or zeros.
    slots: Vec<[u32; 2]>,
}

impl Tally {
    /// Count the columns of `n_taxa` rows of codes within `range`, and write each site's pattern
    /// index to `site_patterns` if it is given.
    pub fn count(
        ctx: &Context,
        codes: &[i8],
        n_taxa: usize,
        range: RangeInclusive<i8>,
        mut site_patterns: Option<&mut [u32]>,
    ) -> Result<Self> {
        ensure!(n_taxa > 0 && codes.len().is_multiple_of(n_taxa), "the rows differ in length");
        let n_sites = codes.len() / n_taxa;
        ensure!(n_sites < 1 << 31, "{n_sites} sites are over the limit of 2,147,483,647");
        ensure!(site_patterns.as_ref().is_none_or(|s| s.len() == n_sites), "one index per site");

        let packing = Packing::new(n_taxa, range);
        let (keys, hashes, counts, slots) = Default::default();
        let mut tally = Self { packing, n_taxa, keys, hashes, counts, slots };
        let mut block = Block::default();
        let block_sites = (BLOCK_WORDS / packing.n_words()).clamp(256, 4096);
        for start in (0..n_sites).step_by(block_sites) {
            ctx.check()?;
            let end = n_sites.min(start + block_sites);
            let row = |taxon: usize| &codes[taxon * n_sites..][start..end];
            let fits = ctx.simd().dispatch(
                #[inline(always)]
                || block.load(packing, end - start, row),
            );
            ensure!(fits, "a code is outside the stated range");
            tally.make_room(ctx, end - start, n_sites - start, start)?;
            match packing.n_words() {
                1 => tally.insert::<true>(&mut block),
                _ => tally.insert::<false>(&mut block),
            }
            if let Some(site_patterns) = &mut site_patterns {
                site_patterns[start..end].copy_from_slice(&block.patterns);
            }
        }
        tally.slots = Vec::new();
        Ok(tally)
    }

    pub fn counts(&self) -> &[u32] {
        &self.counts
    }

    /// Write the distinct columns as one row of codes for each taxon.
    pub fn write_patterns(&self, ctx: &Context, codes: &mut [i8]) -> Result<()> {
        let (n_patterns, n_words) = (self.counts.len(), self.packing.n_words());
        ensure!(codes.len() == self.n_taxa * n_patterns, "the output has the wrong size");
        let block_patterns = (BLOCK_WORDS / n_words).clamp(256, 4096);
        let mut words = Vec::new();
        for (block, keys) in self.keys.chunks(block_patterns * n_words).enumerate() {
            ctx.check()?;
            for word in 0..n_words {
                words.clear();
                words.extend(keys.chunks_exact(n_words).map(|key| key[word]));
                for taxon in self.packing.taxa_of(word) {
                    let row = &mut codes[taxon * n_patterns + block * block_patterns..];
                    ctx.simd().dispatch(
                        #[inline(always)]
                        || self.packing.unpack(taxon, &words, row),
                    );
                }
            }
        }
        Ok(())
    }

    /// Keep the table at most half full even if all `incoming` sites are new.
    fn make_room(
        &mut self,
        ctx: &Context,
        incoming: usize,
        left: usize,
        seen: usize,
    ) -> Result<()> {
        let known = self.counts.len();
        if 2 * (known + incoming) <= self.slots.len() {
            return Ok(());
        }
        // Rehashing is dear, so grow toward the size that the rate of discovery points to.
        let projected = known + (left as f64 * known as f64 / seen.max(1) as f64) as usize / 2;
        let capacity =
            projected.clamp(known + incoming, 8 * (known + incoming)).next_power_of_two();
        let bytes = (capacity * 4) as f64 * (self.packing.n_words() + 6) as f64;
        ctx.budget().require(bytes, "the table of site patterns", REMEDY)?;
        self.slots = ctx.budget().zeroed(2 * capacity, "the table of site patterns", REMEDY)?;
        self.keys.reserve((capacity - known) * self.packing.n_words());
        self.hashes.reserve(capacity - known);
        self.counts.reserve(capacity - known);
        // In order of first appearance, so that the commonest patterns keep their home slots.
        let mask = self.slots.len() - 1;
        for (pattern, &hash) in self.hashes.iter().enumerate() {
            let mut slot = hash as usize & mask;
            while self.slots[slot][1] != 0 {
                slot = (slot + 1) & mask;
            }
            self.slots[slot] = [hash, pattern as u32 + 1];
        }
        Ok(())
    }

    /// With one-word keys the hash is a bijection, so equal hashes need no second look.
    fn insert<const ONE_WORD: bool>(&mut self, block: &mut Block) {
        let n_sites = block.patterns.len();
        let n_words = if ONE_WORD { 1 } else { self.packing.n_words() };
        let slots = self.slots.as_mut_slice();
        let mask = slots.len() - 1;
        let ahead = &block.hashes[PREFETCH_DISTANCE..];
        let sites = block.hashes.iter().zip(ahead).zip(&mut block.patterns).enumerate();
        for (site, ((&hash, &later_hash), pattern)) in sites {
            prefetch(&slots[later_hash as usize & mask]);
            let key = || (0..n_words).map(|word| block.keys[word * n_sites + site]);
            let mut slot = hash as usize & mask;
            *pattern = loop {
                let [stored_hash, occupant] = slots[slot];
                let Some(known) = occupant.checked_sub(1) else {
                    self.keys.extend(key());
                    self.hashes.push(hash);
                    self.counts.push(1);
                    slots[slot] = [hash, self.counts.len() as u32];
                    break self.counts.len() as u32 - 1;
                };
                let stored_key = || self.keys[known as usize * n_words..][..n_words].iter();
                if stored_hash == hash && (ONE_WORD || stored_key().copied().eq(key())) {
                    self.counts[known as usize] += 1;
                    break known;
                }
                slot = (slot + 1) & mask;
            };
        }
    }
}

/// A run of sites on its way into the table.
#[derive(Default)]
struct Block {
    bytes: [Vec<u8>; 4],
    /// Word by word, so that packing and hashing run along the sites.
    keys: Vec<u32>,
    /// Padded for the prefetch that looks ahead.
    hashes: Vec<u32>,
    patterns: Vec<u32>,
}

impl Block {
    #[inline(always)]
    fn load<'a>(
        &mut self,
        packing: Packing,
        n_sites: usize,
        row: impl Fn(usize) -> &'a [i8],
    ) -> bool {
        self.keys.resize(packing.n_words() * n_sites, 0);
        self.patterns.resize(n_sites, 0);
        self.hashes.clear();
        self.hashes.resize(n_sites + PREFETCH_DISTANCE, 0);
        let mut fits = true;
        for (word, keys) in self.keys.chunks_exact_mut(n_sites).enumerate() {
            fits &= packing.pack(word, &row, &mut self.bytes, keys);
            for (hash, key) in self.hashes.iter_mut().zip(&*keys) {
                *hash = mix(*hash ^ key);
            }
        }
        fits
    }
}

/// A bijection on 32 bits in which each input bit reaches every output bit (MurmurHash3's
/// constants, with an offset so that zero is no fixed point).
#[inline(always)]
fn mix(value: u32) -> u32 {
    let value = value.wrapping_add(0x9e37_79b9);
    let value = (value ^ value >> 16).wrapping_mul(0x85eb_ca6b);
    let value = (value ^ value >> 13).wrapping_mul(0xc2b2_ae35);
    value ^ value >> 16
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_come_back_in_order_of_first_appearance() {
        let ctx = Context::new(1);
        let codes = [3, 0, 3, -1, 0, 1, 1, 1, 2, 1];
        let mut site_patterns = [0; 5];
        let tally = Tally::count(&ctx, &codes, 2, -1..=3, Some(&mut site_patterns)).unwrap();
        let mut patterns = [0; 6];
        tally.write_patterns(&ctx, &mut patterns).unwrap();
        assert_eq!(tally.counts(), [2, 2, 1]);
        assert_eq!(patterns, [3, 0, -1, 1, 1, 2]);
        assert_eq!(site_patterns, [0, 1, 0, 2, 1]);
    }

    #[test]
    fn a_code_that_does_not_fit_is_refused() {
        assert!(Tally::count(&Context::new(1), &[0, 4], 1, 0..=3, None).is_err());
    }

    #[test]
    fn columns_with_one_hash_stay_apart() {
        // Two-word keys [0, 0] and [1, second] hash alike for this second word.
        let second = mix(0) ^ mix(1);
        let columns = [[0u32, 0], [1, second]].map(bytemuck::cast::<_, [i8; 8]>);
        let codes: Vec<i8> = (0..8)
            .flat_map(|taxon| columns.map(|column| column[taxon].wrapping_add(i8::MIN)))
            .collect();
        let tally = Tally::count(&Context::new(1), &codes, 8, i8::MIN..=i8::MAX, None).unwrap();
        assert_eq!(tally.hashes[0], tally.hashes[1]);
        assert_eq!(tally.counts(), [1, 1]);
    }
}
