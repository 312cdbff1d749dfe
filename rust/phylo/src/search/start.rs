//! A quick distance tree, around whose edges the first quartets are chosen.

use segre_runtime::{Context, Result};
use segre_tree::{Topology, neighbour_joining};

use crate::patterns::Patterns;

const LANES: usize = 32;
/// Patterns compared at a time, so that a block of rows stays in cache and sums stay exact.
const BLOCK: usize = 4096;
const ROWS_PER_TASK: usize = 8;

/// The neighbour-joining tree of groups of rows, by their pooled Jukes–Cantor distances.
pub fn distance_tree(ctx: &Context, patterns: &Patterns, groups: &[&[u32]]) -> Result<Topology> {
    let n = groups.len();
    let mut distances =
        ctx.budget().zeroed::<f64>(n * n, "the distances between taxa", "use fewer")?;
    let heaviest = patterns.weights().iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let weights: Vec<f32> = patterns.weights().iter().map(|w| (w / heaviest) as f32).collect();
    let n_states = patterns.alphabet().n_states();
    let saturation = 1.0 - 1.0 / n_states.max(2) as f64;

    ctx.begin("comparing sequences", (n * (n - 1) / 2) as u64)?;
    ctx.map(distances.chunks_mut(ROWS_PER_TASK * n).enumerate(), |(task, rows)| {
        let first = task * ROWS_PER_TASK;
        let pairs = (0..first + rows.len() / n)
            .flat_map(|j| (first.max(j + 1)..first + rows.len() / n).map(move |i| (i, j)));
        let mut tallies: Vec<_> = pairs.map(|pair| (pair, [0.0; 2])).collect();
        for (block, weights) in weights.chunks(BLOCK).enumerate() {
            ctx.check()?;
            let row =
                |&taxon: &u32| &patterns.row(taxon as usize)[block * BLOCK..][..weights.len()];
            for ((i, j), [different, shared]) in &mut tallies {
                for (a, b) in groups[*i].iter().flat_map(|a| groups[*j].iter().map(move |b| (a, b)))
                {
                    let sums = ctx.simd().vectorize(
                        #[inline(always)]
                        || compare(row(a), row(b), weights, n_states as u8),
                    );
                    (*different, *shared) = (*different + sums[0], *shared + sums[1]);
                }
            }
        }
        ctx.advance(tallies.len() as u64);
        for ((i, j), [different, shared]) in tallies {
            let unchanged = (1.0 - different / shared / saturation).max(0.01);
            rows[(i - first) * n + j] =
                if shared > 0.0 { -saturation * unchanged.ln() } else { f64::NAN };
        }
        Ok(())
    })?;

    // A pair with no site in common is taken to be an ordinary distance apart.
    let known = distances.iter().filter(|&&distance| distance > 0.0);
    let ordinary = known.clone().sum::<f64>() / known.count().max(1) as f64;
    for (i, j) in (0..n).flat_map(|i| (0..i).map(move |j| (i, j))) {
        let distance = Some(distances[i * n + j]).filter(|d| !d.is_nan()).unwrap_or(ordinary);
        (distances[i * n + j], distances[j * n + i]) = (distance, distance);
    }
    neighbour_joining(ctx, distances, n)
}

/// The weight of the sites where two rows differ, and of those where both have a definite state.
#[inline(always)]
fn compare(a: &[i8], b: &[i8], weights: &[f32], n_states: u8) -> [f64; 2] {
    let (mut different, mut shared) = ([0.0f32; LANES], [0.0f32; LANES]);
    let mut add = |lane: usize, a: i8, b: i8, weight: f32| {
        let definite = (a as u8).max(b as u8) < n_states;
        shared[lane] += if definite { weight } else { 0.0 };
        different[lane] += if definite & (a != b) { weight } else { 0.0 };
    };
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let (weights, weights_rest) = weights.as_chunks::<LANES>();
    for ((a, b), weights) in a.iter().zip(b).zip(weights) {
        (0..LANES).for_each(|lane| add(lane, a[lane], b[lane], weights[lane]));
    }
    let rest = a_rest.iter().zip(b_rest).zip(weights_rest);
    let rest = rest.filter(|&((&a, &b), _)| (a as u8).max(b as u8) < n_states);
    let rest = rest.fold([0.0; 2], |[d, s], ((a, b), w)| [d + w * f32::from(a != b), s + w]);
    [rest[0] + different.iter().sum::<f32>(), rest[1] + shared.iter().sum::<f32>()].map(f64::from)
}
