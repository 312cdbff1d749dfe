//! A walk among the tables that share their sufficient statistics, along a Markov basis.
//!
//! Each step draws from the exact conditional distribution on the line of one move or, where that
//! is wide, makes a Metropolis jump as wide. So large counts mix about as fast as small ones.

use rand::RngExt;
use segre_runtime::{Context, Result, Stream, ensure, stream};

/// Tables this much less likely than the best on their line are never drawn.
const NEGLIGIBLE: f64 = 1e-17;
/// Past this standard deviation, listing a line's tables costs more than a few jumps.
const WIDE: f64 = 4.0;
/// Statistics this close, relative to their size, differ by rounding alone.
const TIE: f64 = 1e-9;

#[derive(Debug, Clone, Copy)]
pub enum Statistic {
    Pearson,
    Deviance,
}

#[derive(Debug, Clone, Copy)]
pub struct Walk {
    pub n_chains: usize,
    /// For each chain, as are the samples discarded before them.
    pub n_samples: usize,
    pub n_discarded: usize,
    pub steps_per_sample: usize,
}

/// One step multiplies a table's probability by `odds Π (x[i] − a) / Π (x[j] + b)`.
struct Move {
    changes: Vec<(usize, i64)>,
    /// `(i, a)` and `(j, b)`: one pair for each count that is moved, with its cell's change.
    factors: Vec<[(usize, i64, i64); 2]>,
    odds: f64,
}

pub struct Fibre<'a> {
    table: &'a [i64],
    expected: &'a [f64],
    moves: Vec<Move>,
    statistic: Statistic,
}

impl<'a> Fibre<'a> {
    /// `moves` has a row for each of `odds`: the ratio of the model's monomials across that move.
    pub fn new(
        table: &'a [i64],
        expected: &'a [f64],
        moves: &[i64],
        odds: &[f64],
        statistic: Statistic,
    ) -> Result<Self> {
        let n = table.len();
        ensure!(n > 0 && expected.len() == n, "the table and its fit differ in size");
        ensure!(moves.len() == n * odds.len(), "the table and the moves differ in size");
        ensure!(table.iter().all(|count| (0..1 << 40).contains(count)), "a count is out of range");
        ensure!(moves.iter().all(|by| by.unsigned_abs() < 1 << 16), "a move is too long");
        let mut listed = Vec::new();
        for (row, &odds) in moves.chunks_exact(n).zip(odds) {
            let changes: Vec<_> = row.iter().copied().enumerate().filter(|c| c.1 != 0).collect();
            let balanced = !changes.is_empty() && row.iter().sum::<i64>() == 0;
            ensure!(balanced, "a move is zero, or changes the table's total");
            let taken = changes.iter().flat_map(|&(at, by)| (0..-by).map(move |k| (at, by, -k)));
            let given = changes.iter().flat_map(|&(at, by)| (1..=by).map(move |k| (at, by, k)));
            let factors = taken.zip(given).map(Into::into).collect();
            listed.push(Move { changes, factors, odds });
        }
        Ok(Self { table, expected, moves: listed, statistic })
    }

    pub fn observed(&self) -> f64 {
        self.score(self.table)
    }

    /// For each chain, how many samples fit at least as badly as the table.
    pub fn count_extremes(&self, ctx: &Context, walk: Walk, seed: u64) -> Result<Vec<u64>> {
        let length = walk.n_discarded + walk.n_samples;
        ctx.begin("sampling tables", (walk.n_chains * length) as u64)?;
        let threshold = self.observed() - TIE * self.observed().abs().max(1.0);
        ctx.map(0..walk.n_chains, |chain| {
            let (mut rng, mut table) = (stream(seed, chain as u64), self.table.to_vec());
            let (mut weights, mut extremes) = (Vec::new(), 0);
            for sample in 0..length {
                for _ in 0..if self.moves.is_empty() { 0 } else { walk.steps_per_sample } {
                    let chosen = &self.moves[rng.random_range(0..self.moves.len())];
                    chosen.resample(&mut table, &mut weights, &mut rng);
                }
                extremes +=
                    u64::from(sample >= walk.n_discarded && self.score(&table) >= threshold);
                ctx.advance(1);
                ctx.check()?;
            }
            Ok(extremes)
        })
    }

    fn score(&self, table: &[i64]) -> f64 {
        let cells = table.iter().zip(self.expected).filter(|&(_, &mean)| mean > 0.0);
        let term = |(&count, &mean): (&i64, &f64)| {
            let excess = count as f64 - mean;
            match self.statistic {
                Statistic::Pearson => excess * excess / mean,
                Statistic::Deviance if count == 0 => 2.0 * mean,
                Statistic::Deviance => 2.0 * (count as f64 * (count as f64 / mean).ln() - excess),
            }
        };
        cells.map(term).sum()
    }
}

impl Move {
    /// The probability after `shift + 1` steps, over that after `shift`. It falls as `shift` rises.
    fn ratio(&self, table: &[i64], shift: i64) -> f64 {
        let value = |(at, by, offset): (usize, i64, i64)| (table[at] + shift * by + offset) as f64;
        self.factors.iter().fold(self.odds, |ratio, &[up, down]| ratio * (value(up) / value(down)))
    }

    fn resample(&self, table: &mut [i64], weights: &mut Vec<(i64, f64)>, rng: &mut Stream) {
        let (mut least, mut most) = (i64::MIN, i64::MAX);
        for &(at, by) in &self.changes {
            let room = if by.abs() == 1 { table[at] } else { table[at] / by.abs() };
            if by > 0 { least = least.max(-room) } else { most = most.min(room) }
        }
        weights.clear();
        if least == most {
            return;
        }
        let (mut mode, mut above) = (least, most);
        while mode < above {
            let middle = mode + (above - mode) / 2;
            if self.ratio(table, middle) > 1.0 { mode = middle + 1 } else { above = middle }
        }
        // It depends on the line alone and not on the table, which keeps the jumps symmetric.
        let curvature =
            |&(at, by): &(usize, i64)| (by * by) as f64 / (table[at] + mode * by + 1) as f64;
        let spread = self.changes.iter().map(curvature).sum::<f64>().sqrt().recip();
        if spread > WIDE {
            let reach = (3.0 * spread) as i64;
            let shift = rng.random_range(-reach..=reach);
            if (least..=most).contains(&shift)
                && rng.random::<f64>().ln() < self.log_ratio(table, shift)
            {
                self.apply(table, shift);
            }
            return;
        }
        let mut total = 1.0;
        weights.push((mode, total));
        for (direction, end) in [(1, most), (-1, least)] {
            let (mut shift, mut weight) = (mode, 1.0);
            while shift != end && weight > NEGLIGIBLE {
                let ratio = self.ratio(table, shift.min(shift + direction));
                weight = if direction > 0 { weight * ratio } else { weight / ratio };
                shift += direction;
                total += weight;
                weights.push((shift, total));
            }
        }
        let drawn = rng.random::<f64>() * total;
        let (shift, _) = weights[weights.partition_point(|&(_, below)| below < drawn)];
        self.apply(table, shift);
    }

    /// The logarithm of the probability after `shift` steps over that now.
    fn log_ratio(&self, table: &[i64], shift: i64) -> f64 {
        let log_factorial = |count: i64| libm::lgamma(count as f64 + 1.0);
        let change = |&(at, by): &(usize, i64)| {
            log_factorial(table[at]) - log_factorial(table[at] + shift * by)
        };
        shift as f64 * self.odds.ln() + self.changes.iter().map(change).sum::<f64>()
    }

    fn apply(&self, table: &mut [i64], shift: i64) {
        self.changes.iter().for_each(|&(at, by)| table[at] += shift * by);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tie_is_judged_against_the_size_of_the_statistic() {
        // The only other table swaps the first two counts, and fits better by `8 × gap`.
        let extremes = |gap: f64| {
            let expected = [0.5 - gap, 0.5 + gap, 10.0];
            let fibre =
                Fibre::new(&[1, 0, 1000], &expected, &[1, -1, 0], &[1.0], Statistic::Pearson);
            let walk = Walk { n_chains: 1, n_samples: 1000, n_discarded: 0, steps_per_sample: 1 };
            fibre.unwrap().count_extremes(&Context::new(1), walk, 0).unwrap()[0]
        };
        assert_eq!(extremes(1e-8), 1000);
        assert!((440..560).contains(&extremes(1e-3)));
    }
}
