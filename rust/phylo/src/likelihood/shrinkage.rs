//! Choosing how hard edges are pulled toward the shared process: each of some edges is fitted to
//! half of the sites, and judged on the other half.

use rand::RngExt;
use rand_distr::Binomial;
use segre_runtime::{Result, stream};

use super::buffer::Buffer;
use super::edge::Shape;
use super::engine::Engine;
use super::fit::Fit;
use super::process::{Process, Strengths};

const MOST_TRIALS: usize = 400;
/// The strengths tried are the powers of this, within `LEVELS`.
const RATIO: f64 = 2.0;
const LEVELS: std::ops::RangeInclusive<i32> = 0..=14;
const FIRST_LEVEL: i32 = 5;
/// Edges may stray only if that makes the held-out sites this much likelier, in log units.
const EVIDENCE: f64 = 5.0;

pub(super) fn choose_strengths<const K: usize>(fit: &Fit<K>, seed: u64) -> Result<Strengths> {
    if super::effort::knob("SC", 0.0) > 0.0 {
        return Ok(Strengths {
            composition: super::effort::knob("SC", 0.0),
            exchange: super::effort::knob("SE", 0.0),
        });
    }
    let halves = split_sites(fit, seed);
    let n_edges = fit.tree.n_edges();
    let n_trials = MOST_TRIALS.min(2 * n_edges);
    let held_out = |strengths: Strengths| -> Result<f64> {
        let process = Process { strengths, ..fit.process.clone() };
        let scores = fit.ctx.map(0..n_trials, |trial| {
            let number = trial * n_edges / n_trials;
            let [training, judging] = [trial % 2, 1 - trial % 2].map(|half| Engine {
                process: &process,
                weights: &halves[half],
                ..fit.engine()
            });
            let (ends, known) = (fit.store.ends(number as u32), &fit.edges[number].shape);
            let plain = Shape { is_pinned: known.is_pinned, ..Shape::plain(known.length) };
            let mut edge = training.edge(plain);
            training.fit(ends, &mut edge, 6, true)?;
            Ok(judging.evaluate(ends, &edge, false)?.log_likelihood - ends[0].scale - ends[1].scale)
        })?;
        Ok(scores.iter().sum())
    };
    let Strengths { composition, exchange } = fit.process.strengths;
    let composition =
        choose(composition, |composition| held_out(Strengths { composition, exchange }))?;
    let exchange = choose(exchange, |exchange| held_out(Strengths { composition, exchange }))?;
    Ok(Strengths { composition, exchange })
}

/// Climb from `current` to the best finite strength, and keep it if it beats infinity.
fn choose(current: f64, score: impl Fn(f64) -> Result<f64>) -> Result<f64> {
    let start = if current.is_finite() { current.log(RATIO).round() as i32 } else { FIRST_LEVEL };
    let (rigid, mut level) = (score(f64::INFINITY)?, start);
    let mut best = score(RATIO.powi(level))?;
    for direction in [-1, 1] {
        while LEVELS.contains(&(level + direction)) && (level - start) * direction >= 0 {
            let next = score(RATIO.powi(level + direction))?;
            if next < best + 0.2 {
                break;
            }
            (level, best) = (level + direction, next);
        }
    }
    Ok(if best > rigid + EVIDENCE { RATIO.powi(level) } else { f64::INFINITY })
}

/// The slots' weights in each half. What is not a whole site is shared equally.
fn split_sites<const K: usize>(fit: &Fit<K>, seed: u64) -> [Buffer; 2] {
    let (mut rng, weights) = (stream(seed, 0), fit.data.weights());
    let mut half = |weight: &f64| {
        let whole = Binomial::new(*weight as u64, 0.5).expect("a half is a probability");
        rng.sample(whole) as f64 + weight.fract() / 2.0
    };
    let first: Vec<f64> = weights.iter().map(&mut half).collect();
    let second: Vec<f64> = weights.iter().zip(&first).map(|(all, first)| all - first).collect();
    [fit.sites.in_slots(&first), fit.sites.in_slots(&second)]
}
