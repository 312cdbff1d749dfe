//! Eigenpairs of the small symmetric matrix that Lanczos projects onto.

use segre_runtime::{Context, Result};

/// In a matrix of norm at most 1, an entry this small moves no eigenvalue that matters.
const NEGLIGIBLE: f64 = 1e-17;

/// Rotate `matrix` until its diagonal holds the eigenvalues, with their vectors as the rows of
/// `vectors`. Returns the indices from the greatest eigenvalue down.
#[inline(always)]
pub(super) fn diagonalise(
    ctx: &Context,
    matrix: &mut [f64],
    vectors: &mut Vec<f64>,
) -> Result<Vec<usize>> {
    let side = matrix.len().isqrt();
    vectors.clear();
    vectors.resize(side * side, 0.0);
    vectors.iter_mut().step_by(side + 1).for_each(|entry| *entry = 1.0);
    let mut rotated = true;
    while std::mem::take(&mut rotated) {
        ctx.check()?;
        for gap in 1..side {
            for (p, q) in (0..side - gap).map(|p| (p, p + gap)) {
                let (pp, qq, pq) =
                    (matrix[p * side + p], matrix[q * side + q], matrix[p * side + q]);
                if pq.abs() <= NEGLIGIBLE {
                    continue;
                }
                rotated = true;
                let half = 0.5 * (qq - pp);
                let tangent = pq / (half + (half * half + pq * pq).sqrt().copysign(half));
                let cosine = (1.0 + tangent * tangent).sqrt().recip();
                rotate_rows(matrix, side, [p, q], cosine, tangent * cosine);
                rotate_rows(vectors, side, [p, q], cosine, tangent * cosine);
                (matrix[p * side + p], matrix[p * side + q]) = (pp - tangent * pq, 0.0);
                (matrix[q * side + p], matrix[q * side + q]) = (0.0, qq + tangent * pq);
                for other in 0..side {
                    matrix[other * side + p] = matrix[p * side + other];
                    matrix[other * side + q] = matrix[q * side + other];
                }
            }
        }
    }
    let mut order: Vec<_> = (0..side).collect();
    order.sort_by(|&a, &b| matrix[b * side + b].total_cmp(&matrix[a * side + a]));
    Ok(order)
}

#[inline(always)]
fn rotate_rows(matrix: &mut [f64], side: usize, [p, q]: [usize; 2], cosine: f64, sine: f64) {
    let (before, after) = matrix.split_at_mut(q * side);
    for (a, b) in before[p * side..][..side].iter_mut().zip(after) {
        (*a, *b) = (cosine * *a - sine * *b, sine * *a + cosine * *b);
    }
}
