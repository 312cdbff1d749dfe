//! Prefetching the next tile of a copy, a little at a time, so that memory is never idle.

use segre_runtime::prefetch;

use crate::tiling::{Move, source_order};
use crate::view::{Axis, merged, offsets};

/// In entries.
const CACHE_LINE: usize = 8;
const LONG_STREAM: usize = 1024;

/// An offset in each cache line of the tile's source, in memory order; or none, if the tile is
/// read as a few long streams, which the processor follows by itself.
pub(crate) fn lines_to_prefetch(tile: &[Move]) -> Vec<isize> {
    if tile.iter().any(|axis| axis.size >= LONG_STREAM && axis.from.abs() <= 4) {
        return Vec::new();
    }
    let mut axes = merged(source_order(tile).into_iter().map(|at| tile[at].source()));
    if let Some(run) = axes.last_mut() {
        let step = (CACHE_LINE / run.stride.unsigned_abs().max(1)).max(1);
        *run = Axis { size: run.size.div_ceil(step), stride: run.stride * step as isize };
    }
    offsets(&axes)
}

/// Cache lines still to ask for, as offsets from `memory[origin]`.
pub(crate) struct Upcoming<'a> {
    pub memory: &'a [f64],
    pub origin: isize,
    pub lines: &'a [isize],
}

impl Upcoming<'_> {
    /// Hand over the first `n_lines`, or as many as are left.
    #[inline(always)]
    pub fn take(&mut self, n_lines: usize) -> Self {
        let lines;
        (lines, self.lines) = self.lines.split_at(n_lines.min(self.lines.len()));
        Self { lines, ..*self }
    }

    #[inline(always)]
    pub fn fetch_one(&mut self) {
        if let Some(line) = self.lines.split_off_first()
            && let Some(entry) = self.memory.get((self.origin + line) as usize)
        {
            prefetch(std::slice::from_ref(entry), 0);
        }
    }

    #[inline(always)]
    pub fn fetch_rest(mut self) {
        while !self.lines.is_empty() {
            self.fetch_one();
        }
    }
}
