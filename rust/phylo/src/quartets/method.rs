//! From a quartet's table to its scores and its vote.

use segre_runtime::{Context, Result};

use super::batch::{Batch, rank_distances};

/// Scores that differ by less than the error of their singular values are tied.
const RELATIVE_TIE: f64 = 1e-9;
const ABSOLUTE_TIE: f64 = 1e-14;

#[derive(Debug, Clone, Copy)]
pub enum Method {
    /// Chifman and Kubatko (2014): the flattening nearest to this rank wins.
    SvdQuartets { rank: usize },
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Score {
    /// As the method defines them, or zeros if there is no usable site.
    pub scores: [f64; 3],
    /// These sum to 1, greatest best, or are all zero for no vote.
    pub weights: [f64; 3],
    /// The weight of the sites at which none of the four is missing.
    pub sites: f64,
}

impl Method {
    /// Roughly, the time for one quartet over that of SVDquartets on DNA.
    pub fn relative_cost(self, n_states: usize) -> f64 {
        (n_states as f64 / 4.0).powi(4).max(1.0)
    }

    pub(super) fn score(self, ctx: &Context, batch: &Batch) -> Result<Vec<Score>> {
        let Self::SvdQuartets { rank } = self;
        let distances =
            |topology: usize| rank_distances(ctx, &batch.cells, &batch.flattenings[topology], rank);
        let distances = [distances(0)?, distances(1)?, distances(2)?];
        let score = |lane: usize| {
            let scores = distances.map(|distances| distances[lane]);
            Score { scores, weights: vote_for_least(scores), sites: batch.sites[lane] }
        };
        Ok((0..batch.len).map(score).collect())
    }
}

/// Two tied winners share the vote; a tie of all three is no vote.
fn vote_for_least(scores: [f64; 3]) -> [f64; 3] {
    let least = scores.into_iter().fold(f64::INFINITY, f64::min);
    let wins = scores.map(|score| score - least <= RELATIVE_TIE * least + ABSOLUTE_TIE);
    let share = [0.0, 1.0, 0.5, 0.0][wins.iter().filter(|&&won| won).count()];
    wins.map(|won| f64::from(won) * share)
}
