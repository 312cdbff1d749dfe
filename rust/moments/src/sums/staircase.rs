//! The rows and columns of one order, cut into tiles for the registers and blocks for the cache.

use std::ops::Range;

use segre_runtime::{Context, Result};
use segre_tensor::symmetric::{Packing, advance};

use super::TileShape;
use super::kernel::BLOCK_ROWS;

const BLOCK_PANELS: usize = 512;

/// Lists of variables to multiply, all of one length.
pub struct Products {
    variables: Vec<usize>,
    degree: usize,
}

impl Products {
    /// Past the end the last product repeats, to fill a tile. Those sums are dropped.
    #[inline(always)]
    pub fn factors(&self, index: usize) -> &[usize] {
        let start = (index * self.degree).min(self.variables.len() - self.degree);
        &self.variables[start..][..self.degree]
    }
}

/// Rows go from the longest to the shortest, and columns backwards, so that each row meets the
/// first so many columns.
pub struct Staircase {
    pub rows: Products,
    pub columns: Products,
    /// For each row, how many columns it meets and the packed position of its entry in the first.
    steps: Vec<(usize, usize)>,
    shape: TileShape,
}

/// Rows whose products stay in the cache while *panels*, each a tile's width of columns, pass.
pub struct Block {
    pub staircase: usize,
    pub rows: Range<usize>,
    pub panels: Range<usize>,
    /// The sums of all its tiles, panel by panel.
    pub entries: usize,
}

impl Staircase {
    pub fn new(
        ctx: &Context,
        packing: &Packing,
        order: usize,
        weighted: bool,
        shape: TileShape,
    ) -> Result<Self> {
        let (dim, left, right) = (packing.dim(), order / 2, order.div_ceil(2));
        let bytes = 24.0 * (right + 6) as f64 * packing.size(right) as f64;
        ctx.budget().require(bytes, "the plan of a moment tensor", "give a lower order")?;
        let tuples = |length: usize| {
            let mut tuple = vec![0; length];
            let step = |_| {
                let current = tuple.clone();
                advance(&mut tuple, dim);
                current
            };
            (0..packing.size(length)).map(step).collect::<Vec<_>>()
        };
        let greatest = |row: &Vec<usize>| row.last().copied().unwrap_or(0);
        let mut rows = tuples(left);
        rows.sort_by_key(greatest);
        let step = |row: &Vec<usize>| {
            (packing.size_from(right, greatest(row)), packing.last_with_prefix(row, order))
        };
        let steps = rows.iter().map(step).collect();
        // The weights are loaded as one more variable.
        let weight = (weighted || left == 0).then_some(dim);
        let rows = Products {
            variables: rows.into_iter().flat_map(|row| weight.into_iter().chain(row)).collect(),
            degree: left + usize::from(weight.is_some()),
        };
        let variables = tuples(right).into_iter().rev().flatten().collect();
        Ok(Self { rows, columns: Products { variables, degree: right }, steps, shape })
    }

    pub fn blocks(&self, staircase: usize) -> impl Iterator<Item = Block> {
        let n_rows = self.steps.len();
        (0..n_rows).step_by(BLOCK_ROWS).flat_map(move |first| {
            let n_panels = self.steps[first].0.div_ceil(self.shape.columns);
            (0..n_panels).step_by(BLOCK_PANELS).map(move |start| {
                let rows = first..n_rows.min(first + BLOCK_ROWS);
                let panels = start..n_panels.min(start + BLOCK_PANELS);
                let tiles: usize = panels.clone().map(|panel| self.n_tiles(&rows, panel)).sum();
                let entries = tiles * self.shape.rows * self.shape.columns;
                Block { staircase, rows, panels, entries }
            })
        })
    }

    /// How many tiles of these rows reach a panel.
    #[inline(always)]
    pub fn n_tiles(&self, rows: &Range<usize>, panel: usize) -> usize {
        let reaches = |step: &(usize, usize)| step.0 > panel * self.shape.columns;
        self.steps[rows.clone()].partition_point(reaches).div_ceil(self.shape.rows)
    }

    /// Add a block's sums to their entries of the packed tensor.
    pub fn scatter(&self, block: &Block, sums: &[f64], out: &mut [f64]) {
        let mut lines = sums.chunks_exact(self.shape.columns);
        for panel in block.panels.clone() {
            let n_lines = self.n_tiles(&block.rows, panel) * self.shape.rows;
            for (line, row) in lines.by_ref().take(n_lines).zip(block.rows.start..) {
                let (length, last) = self.steps.get(row).copied().unwrap_or_default();
                for (sum, column) in line.iter().zip(panel * self.shape.columns..length) {
                    out[last - column] += sum;
                }
            }
        }
    }
}
