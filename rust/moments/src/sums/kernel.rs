//! One chunk of samples through some blocks of the staircase. Vectors run along the samples.

use std::ops::Range;

use pulp::{Simd, WithSimd};
use segre_runtime::to_cache_line;

use super::staircase::{Block, Products, Staircase};
use crate::{Centre, Samples};

/// Samples at a time: a panel and a tile's rows fit in the first-level cache.
pub const CHUNK: usize = 512;
/// The products of this many rows fit in the second-level cache. Each tile height divides it.
pub const BLOCK_ROWS: usize = 144;
const WIDEST_PANEL: usize = 6;
/// Floats in a cache line and in the widest vector.
const LINE: usize = 8;

/// The sums that stay in registers.
#[derive(Clone, Copy)]
pub struct TileShape {
    pub rows: usize,
    pub columns: usize,
}

pub struct AskShape;

impl WithSimd for AskShape {
    type Output = TileShape;

    fn with_simd<S: Simd>(self, _: S) -> TileShape {
        let (rows, columns) = if S::REGISTER_COUNT >= 32 { (4, 6) } else { (3, 4) };
        TileShape { rows, columns }
    }
}

pub struct Scratch {
    floats: Vec<f64>,
    pitch: usize,
}

impl Scratch {
    /// A line more than a chunk, so that the variables fall in different sets of the cache.
    fn pitch(n_samples: usize) -> usize {
        n_samples.min(CHUNK).next_multiple_of(LINE) + LINE
    }

    pub fn length(n_samples: usize, n_variables: usize) -> usize {
        (n_variables + 1 + BLOCK_ROWS + WIDEST_PANEL) * Self::pitch(n_samples) + LINE
    }

    pub fn new(n_samples: usize, n_variables: usize) -> Self {
        let floats = vec![0.0; Self::length(n_samples, n_variables)];
        Self { floats, pitch: Self::pitch(n_samples) }
    }
}

pub struct Kernel<'a, T> {
    pub samples: &'a Samples<'a, T>,
    pub centre: &'a [Centre],
    pub chunk: Range<usize>,
    pub staircases: &'a [Staircase],
    pub blocks: &'a [Block],
    pub scratch: &'a mut Scratch,
    pub sums: &'a mut [f64],
}

impl<T: Copy + Into<f64> + Sync> WithSimd for Kernel<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        if S::REGISTER_COUNT >= 32 { self.run::<S, 4, 6>(simd) } else { self.run::<S, 3, 4>(simd) }
    }
}

impl<T: Copy + Into<f64> + Sync> Kernel<'_, T> {
    #[inline(always)]
    fn run<S: Simd, const ROWS: usize, const COLUMNS: usize>(self, simd: S) {
        let Scratch { floats, pitch } = self.scratch;
        let aligned = to_cache_line(floats);
        let (loaded, rest) = floats[aligned..].split_at_mut((self.centre.len() + 1) * *pitch);
        let length = self.chunk.len().div_ceil(S::F64_LANES);
        self.samples.load(self.chunk, self.centre, *pitch, loaded);
        let variables = Variables { simd, vectors: S::as_simd_f64s(loaded).0, pitch: *pitch };
        let (panel, rows) = S::as_mut_simd_f64s(rest).0.split_at_mut(COLUMNS * length);
        let (panel, rows) = (panel.as_chunks_mut::<COLUMNS>().0, rows.as_chunks_mut::<ROWS>().0);
        let mut tiles = self.sums.as_chunks_mut::<COLUMNS>().0.as_chunks_mut::<ROWS>().0.iter_mut();

        for block in self.blocks {
            let stairs = &self.staircases[block.staircase];
            let tops = block.rows.clone().step_by(ROWS);
            let used = stairs.n_tiles(&block.rows, block.panels.start);
            for (top, products) in tops.zip(rows.chunks_exact_mut(length)).take(used) {
                variables.multiply(&stairs.rows, top, products);
            }
            for index in block.panels.clone() {
                variables.multiply(&stairs.columns, index * COLUMNS, panel);
                for products in rows.chunks_exact(length).take(stairs.n_tiles(&block.rows, index)) {
                    add_tile(simd, products, panel, tiles.next().expect("the block counted it"));
                }
            }
        }
    }
}

/// A loaded chunk: a row of `pitch` floats for each variable.
struct Variables<'a, S: Simd> {
    simd: S,
    vectors: &'a [S::f64s],
    pitch: usize,
}

impl<S: Simd> Variables<'_, S> {
    #[inline(always)]
    fn row(&self, variable: usize) -> &[S::f64s] {
        &self.vectors[variable * self.pitch / S::F64_LANES..]
    }

    /// Interleave `N` products, from the `first` on.
    #[inline(always)]
    fn multiply<const N: usize>(
        &self,
        products: &Products,
        first: usize,
        out: &mut [[S::f64s; N]],
    ) {
        for slot in 0..N {
            match *products.factors(first + slot) {
                [] => unreachable!("an empty product is given the weights"),
                [only] => {
                    for (out, &value) in out.iter_mut().zip(self.row(only)) {
                        out[slot] = value;
                    }
                }
                [one, other, ref rest @ ..] => {
                    for ((out, &a), &b) in out.iter_mut().zip(self.row(one)).zip(self.row(other)) {
                        out[slot] = self.simd.mul_f64s(a, b);
                    }
                    for &next in rest {
                        for (out, &value) in out.iter_mut().zip(self.row(next)) {
                            out[slot] = self.simd.mul_f64s(out[slot], value);
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn add_tile<S: Simd, const ROWS: usize, const COLUMNS: usize>(
    simd: S,
    rows: &[[S::f64s; ROWS]],
    columns: &[[S::f64s; COLUMNS]],
    out: &mut [[f64; COLUMNS]; ROWS],
) {
    let mut sums = [[simd.splat_f64s(0.0); COLUMNS]; ROWS];
    for (rows, columns) in rows.iter().zip(columns) {
        for (j, &column) in columns.iter().enumerate() {
            for (i, &row) in rows.iter().enumerate() {
                sums[i][j] = simd.mul_add_e_f64s(row, column, sums[i][j]);
            }
        }
    }
    for (out, sums) in out.iter_mut().zip(sums) {
        for (out, sum) in out.iter_mut().zip(sums) {
            *out += simd.reduce_sum_f64s(sum);
        }
    }
}
