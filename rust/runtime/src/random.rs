use rand::SeedableRng;

pub type Stream = rand_chacha::ChaCha8Rng;

/// The random stream of one chunk of work. Seeding by chunk, never by thread, is what makes one
/// seed give the same bits at any thread count.
pub fn stream(seed: u64, chunk: u64) -> Stream {
    let mut rng = Stream::seed_from_u64(seed);
    rng.set_stream(chunk);
    rng
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::Context;

    #[test]
    fn streams_depend_on_seed_and_chunk_but_not_on_threads() {
        let draw = |seed, threads| {
            Context::new(threads)
                .map(0..64, |chunk| Ok(stream(seed, chunk).random::<u64>()))
                .unwrap()
        };
        let one = draw(7, 1);
        assert_eq!(one, draw(7, 2));
        assert_eq!(one, draw(7, 5));
        let mut all = [one, draw(8, 1)].concat();
        all.sort_unstable();
        all.dedup();
        assert_eq!(all.len(), 128);
    }
}
