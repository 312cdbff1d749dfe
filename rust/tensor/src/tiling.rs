//! Cutting a strided copy into tiles that have long runs in both the source and the target.

use std::cmp::Reverse;

use crate::view::Axis;

/// A tile's usual size, which fits the first-level cache, and its size when its runs are short.
const SMALL_TILE: usize = 4096;
const LARGE_TILE: usize = 16384;
/// Runs that are long enough. Reads need more, as a new page of the result is already in the cache.
const LONG_READ: usize = 512;
const LONG_WRITE: usize = 64;
/// Axes up to this size are in a tile whole or not at all, which leaves few remainders.
const SHORT_AXIS: usize = 7;

/// An axis of a copy, with its stride in the source and in the target.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Move {
    pub size: usize,
    pub from: isize,
    pub to: isize,
}

impl Move {
    pub fn source(&self) -> Axis {
        Axis { size: self.size, stride: self.from }
    }

    pub fn target(&self) -> Axis {
        Axis { size: self.size, stride: self.to }
    }
}

/// The positions of `moves` in the source's memory order, slowest first.
pub(crate) fn source_order(moves: &[Move]) -> Vec<usize> {
    let mut order: Vec<_> = (0..moves.len()).collect();
    order.sort_by_key(|&at| Reverse(moves[at].from.unsigned_abs()));
    order
}

/// A tile's extent along each of `moves`, which are in the target's order.
///
/// The tile grows on whichever side has the shorter run, until it would leave the cache.
pub(crate) fn tile_extents(moves: &[Move]) -> Vec<usize> {
    let (reading, writing) = (source_order(moves), Vec::from_iter(0..moves.len()));
    let mut extents = vec![1; moves.len()];
    // The run on one side, and the axis and extent that would lengthen it.
    let growth = |order: &[usize], extents: &[usize]| {
        let partial = order.iter().rposition(|&at| extents[at] < moves[at].size)?;
        let run: usize = order[partial..].iter().map(|&at| extents[at]).product();
        let (at, size) = (order[partial], moves[order[partial]].size);
        Some((run, at, if size <= SHORT_AXIS { size } else { size.min(2 * extents[at]) }))
    };
    while let (Some(read), Some(write)) = (growth(&reading, &extents), growth(&writing, &extents)) {
        let long_runs = read.0 >= LONG_READ && write.0 >= LONG_WRITE;
        let limit = if long_runs { SMALL_TILE } else { LARGE_TILE };
        let volume: usize = extents.iter().product();
        let choices = if write.0 < read.0.min(LONG_WRITE) { [write, read] } else { [read, write] };
        let fits = |&(_, at, extent): &(_, usize, usize)| volume / extents[at] * extent <= limit;
        let Some((_, at, extent)) = choices.into_iter().find(fits) else { break };
        extents[at] = extent;
    }
    // A nearby divisor leaves no remainder.
    for (extent, axis) in extents.iter_mut().zip(moves) {
        let mut nearby = (*extent / 2 + 1..=*extent).rev().take(16);
        *extent = nearby.find(|divisor| axis.size % divisor == 0).unwrap_or(*extent);
    }
    extents
}
