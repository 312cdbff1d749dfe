//! The vectorised path for the few letters that make up nearly all of a DNA file.

use pulp::{Simd, WithSimd};
use segre_phylo::{GAP, MISSING};
use segre_runtime::SimdLevel;

use crate::letters::INVALID;

pub(crate) const LANES: usize = 32;

/// The code of A, C, G, T, N or a gap, in arithmetic that vectorises; [`INVALID`] for all else.
#[inline(always)]
pub(crate) fn base_code(byte: u8) -> i8 {
    // At most one term is not zero.
    let term = |found: bool, code: i8| -i8::from(found) & (code ^ INVALID);
    let is = |letter: u8, code: i8| term(byte | 0x20 == letter, code);
    let bases = is(b'a', 0) | is(b'c', 1) | is(b'g', 2) | is(b't', 3);
    (bases | is(b'n', MISSING) | term(byte == b'-', GAP)) ^ INVALID
}

/// Encode such letters, across line ends, as far as whole vectors reach. Returns the numbers of
/// bytes read and of codes written; `out` may be overwritten beyond those.
pub(crate) fn encode_bases(simd: SimdLevel, text: &[u8], out: &mut [i8]) -> (usize, usize) {
    simd.dispatch(EncodeBases { text, out })
}

struct EncodeBases<'a> {
    text: &'a [u8],
    out: &'a mut [i8],
}

impl WithSimd for EncodeBases<'_> {
    type Output = (usize, usize);

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Self::Output {
        let (mut read, mut written) = (0, 0);
        while let Some(&letters) = self.text[read..].first_chunk::<LANES>()
            && let Some(codes) = self.out[written..].first_chunk_mut::<LANES>()
        {
            let mut others = [0u8; LANES];
            for lane in 0..LANES {
                codes[lane] = base_code(letters[lane]);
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

    proptest! {
        #[test]
        fn every_level_agrees_with_the_alphabet(text in "([ACGTNacgtn-]{0,70}(\n|\r\n|\r|R| )){0,6}") {
            for simd in SimdLevel::available() {
                let mut out = vec![0; text.len()];
                let (read, written) = encode_bases(simd, text.as_bytes(), &mut out);
                let letters = text[..read].bytes().filter(|byte| !b"\r\n".contains(byte));
                let expected: Vec<_> = letters.map(|byte| Alphabet::Dna.code(byte).unwrap()).collect();
                prop_assert_eq!(&out[..written], expected);
                prop_assert!(text.len() - read < LANES || text[read..].starts_with(['R', ' ']));
            }
        }
    }
}
