//! The smallest singular values of bidiagonal matrices, by Fernando and Parlett's differential
//! quotient-difference steps.
//!
//! Lanes cannot branch apart, so there are no trial shifts and no splitting. Each shift is
//! Laguerre's bound, which never passes the least eigenvalue and converges to it cubically. When
//! that eigenvalue is spent it is set to zero wherever it lies, and a step carries it to the end.

use pulp::Simd;

use super::bidiagonal::Bidiagonal;
use super::vector::Vector;
use super::{LANES, Lanes};

/// Squared entries stay above this, so that the matrix never splits. It moves no singular value
/// by more than 1e-20 of the norm.
const FLOOR: f64 = 1e-40;
/// A squared singular value below this is zero to working precision.
const SPENT: f64 = 1e-34;

#[inline(always)]
pub(super) fn smallest<S: Simd, const N: usize>(
    simd: S,
    reduced: &Bidiagonal,
    count: usize,
) -> Vec<Lanes> {
    let zero = Vector::<S, N>::splat(simd, 0.0);
    let (one, floor) = (zero.constant(1.0), zero.constant(FLOOR));
    let side = reduced.diagonal.len();
    // Covers the rounding in a step and in its traces.
    let margin = 8.0 * side as f64 * f64::EPSILON;
    let mut squares = vec![[0.0; LANES]; count];
    let mut rows = Vec::with_capacity(side);
    for first in (0..LANES).step_by(Vector::<S, N>::WIDTH) {
        rows.clear();
        for (diagonal, above) in reduced.diagonal.iter().zip(&reduced.above) {
            let (diagonal, above) =
                (Vector::load(simd, diagonal, first), Vector::load(simd, above, first));
            rows.push(Row { diagonal: diagonal.max(floor), above: above.max(floor) });
        }
        let mut shifted = zero;
        for (found, square) in squares.iter_mut().enumerate() {
            let rows = &mut rows[..side - found];
            // This also folds in the column that the last zero left behind.
            let mut traces = step::<S, N, false>(rows, zero);
            let mut shift = one;
            let tolerance = loop {
                let tolerance = shifted.mul_add(zero.constant(16.0 * margin), zero.constant(SPENT));
                let bound = traces.laguerre_bound(rows.len(), margin);
                let unspent = (traces.inverse * tolerance).if_below(one, bound, zero);
                shift = zero.if_below(shift, unspent, zero);
                if shift.greatest() == 0.0 {
                    break tolerance;
                }
                shifted = shifted + shift;
                traces = step::<S, N, true>(rows, shift);
            };
            (shifted * Vector::load(simd, &reduced.scale, first)).store(square, first);
            if found + 1 < count {
                chase_zero(rows, tolerance * zero.constant(2.0 * rows.len() as f64));
            }
        }
    }
    squares
}

#[derive(Clone, Copy)]
struct Row<S: Simd, const N: usize> {
    diagonal: Vector<S, N>,
    above: Vector<S, N>,
}

/// The traces of (BᵀB)⁻¹ and of its square.
struct Traces<S: Simd, const N: usize> {
    inverse: Vector<S, N>,
    inverse_square: Vector<S, N>,
}

impl<S: Simd, const N: usize> Traces<S, N> {
    #[inline(always)]
    fn laguerre_bound(&self, side: usize, margin: f64) -> Vector<S, N> {
        let (sum, n) = (self.inverse, side as f64);
        let spread = self.inverse_square * sum.constant(n * (1.0 + 2.0 * margin)) - sum * sum;
        sum.constant(n * (1.0 - margin)) / (sum + (spread * sum.constant(n - 1.0)).sqrt())
    }
}

/// Lower every eigenvalue of BᵀB by `shift`. If `SHIFTED`, lanes with no shift keep their bits.
#[inline(always)]
fn step<S: Simd, const N: usize, const SHIFTED: bool>(
    rows: &mut [Row<S, N>],
    shift: Vector<S, N>,
) -> Traces<S, N> {
    let (zero, one, floor) = (shift.constant(0.0), shift.constant(1.0), shift.constant(FLOOR));
    let (mut pivot, mut previous_above) = (rows[0].diagonal - shift, zero);
    // Of the current column of B⁻¹: its squared norm, and its squared products with those before.
    let (mut column, mut products) = (zero, zero);
    let (mut inverse, mut half_inverse_square) = (zero, zero);
    for k in 0..rows.len() {
        let old = rows[k];
        let diagonal = pivot + old.above;
        let reciprocal = one / diagonal;
        let mut above = zero;
        if let Some(next) = rows.get(k + 1) {
            above = (old.above * next.diagonal * reciprocal).max(floor);
            pivot = (pivot * next.diagonal).mul_add(reciprocal, zero - shift);
        }
        rows[k] = Row { diagonal, above };
        if SHIFTED {
            rows[k].diagonal = zero.if_below(shift, diagonal, old.diagonal);
            rows[k].above = zero.if_below(shift, above, old.above);
        }

        let ratio = previous_above * reciprocal;
        products = ratio * column.mul_add(column, products);
        column = ratio.mul_add(column, reciprocal);
        inverse = inverse + column;
        half_inverse_square =
            half_inverse_square + (column * column).mul_add(shift.constant(0.5), products);
        previous_above = above;
    }
    Traces { inverse, inverse_square: half_inverse_square + half_inverse_square }
}

/// A step with no shift that zeroes the first pivot below `negligible`; the last row ends as zero.
#[inline(always)]
fn chase_zero<S: Simd, const N: usize>(rows: &mut [Row<S, N>], negligible: Vector<S, N>) {
    let (zero, floor) = (negligible.constant(0.0), negligible.constant(FLOOR));
    let mut pivot = rows[0].diagonal;
    for k in 0..rows.len() - 1 {
        pivot = pivot.if_below(negligible, zero, pivot);
        let diagonal = pivot + rows[k].above;
        let ratio = rows[k + 1].diagonal / diagonal;
        rows[k] = Row { diagonal, above: (rows[k].above * ratio).max(floor) };
        pivot = pivot * ratio;
    }
}
