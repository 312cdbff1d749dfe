//! Copying one tile, as rows that are contiguous in the target.

use crate::runs::Runs;
use crate::target::Target;
use crate::tiling::{Move, source_order};
use crate::upcoming::Upcoming;
use crate::view::{Axis, offsets};

/// A short row just repays the cost of starting it; a long one makes that cost negligible.
const SHORT_ROW: usize = 16;
const LONG_ROW: usize = 64;
/// The most rows that are written together.
const BUNDLE: usize = 4;

/// Rows whose sources start at `from`, `from + 1` and so on.
struct Bundle {
    from: isize,
    to: [isize; BUNDLE],
    n_rows: usize,
}

pub(crate) struct Rows {
    bundles: Vec<Bundle>,
    length: usize,
    runs: Runs,
}

impl Rows {
    /// Plan the copy of a tile whose axes are in the target's order.
    pub fn new(tile: &[Move]) -> Self {
        let (mut outer, mut length) = (tile, 1);
        while let [rest @ .., axis] = outer
            && axis.to == length as isize
            // The source's fastest axis is of more use across the rows of a bundle.
            && length < if axis.from == 1 { SHORT_ROW } else { LONG_ROW }
        {
            (outer, length) = (rest, length * axis.size);
        }
        let runs = Runs::new(tile[outer.len()..].iter().map(Move::source));
        let order = source_order(outer);
        let starts = |side: fn(&Move) -> Axis| {
            offsets(&order.iter().map(|&at| side(&outer[at])).collect::<Vec<_>>())
        };
        let most = if runs.is_scattered() { BUNDLE } else { 1 };
        let mut bundles: Vec<Bundle> = Vec::new();
        for (from, to) in starts(Move::source).into_iter().zip(starts(Move::target)) {
            match bundles.last_mut() {
                Some(last) if last.n_rows < most && last.from + last.n_rows as isize == from => {
                    last.to[last.n_rows] = to;
                    last.n_rows += 1;
                }
                _ => bundles.push(Bundle { from, to: [to; BUNDLE], n_rows: 1 }),
            }
        }
        Self { bundles, length, runs }
    }

    /// Copy the tile at `source[from]` to `target[to]`, and prefetch `upcoming` on the way.
    ///
    /// # Safety
    /// The tile's entries must have distinct places in the target, which nothing else is using.
    pub unsafe fn copy(
        &self,
        source: &[f64],
        from: isize,
        target: &Target,
        to: isize,
        mut upcoming: Upcoming,
    ) {
        let n_lines = upcoming.lines.len().div_ceil(self.bundles.len());
        for bundle in &self.bundles {
            let share = upcoming.take(n_lines);
            // SAFETY: each row of the tile is taken once, and the caller vouches for the rest.
            let row = |at: usize| unsafe { target.row((to + bundle.to[at]) as usize, self.length) };
            let from = from + bundle.from;
            match bundle.n_rows {
                1 => {
                    share.fetch_rest();
                    self.runs.read(source, from, row(0));
                }
                2 => self.runs.read_interleaved(source, from, [0, 1].map(row), share),
                3 => self.runs.read_interleaved(source, from, [0, 1, 2].map(row), share),
                _ => self.runs.read_interleaved(source, from, [0, 1, 2, 3].map(row), share),
            }
        }
    }
}
