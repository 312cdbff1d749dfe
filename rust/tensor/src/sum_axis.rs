//! Summing out the middle axis of a block that is in the cache.

/// Independent partial sums along a row: enough to fill the widest vectors twice.
const LANES: usize = 16;

/// Sum a C-ordered block of shape `(_, size, inner)` over its middle axis.
#[inline(always)]
pub(crate) fn sum_axis(block: &[f64], size: usize, inner: usize, out: &mut [f64]) {
    // Constant sizes let the compiler unroll and vectorise the short loops.
    match (size, inner) {
        (2, 1) => sum_narrow::<1>(block, 2, out),
        (3, 1) => sum_narrow::<1>(block, 3, out),
        (4, 1) => sum_narrow::<1>(block, 4, out),
        (2, 2) => sum_narrow::<2>(block, 2, out),
        (LANES.., 1) => {
            for (total, row) in out.iter_mut().zip(block.chunks_exact(size)) {
                *total = sum_row(row);
            }
        }
        (_, 1) => sum_narrow::<1>(block, size, out),
        (_, 2) => sum_narrow::<2>(block, size, out),
        (_, 3) => sum_narrow::<3>(block, size, out),
        (_, 4) => sum_narrow::<4>(block, size, out),
        _ => sum_wide(block, size, inner, out),
    }
}

#[inline(always)]
fn column_sums<'a, const WIDTH: usize>(
    rows: impl Iterator<Item = &'a [f64; WIDTH]>,
) -> [f64; WIDTH] {
    // Negative zero is the identity of addition, so the compiler drops the first step.
    let mut sums = [-0.0; WIDTH];
    for row in rows {
        for (sum, entry) in sums.iter_mut().zip(row) {
            *sum += entry;
        }
    }
    sums
}

#[inline(always)]
fn sum_narrow<const INNER: usize>(block: &[f64], size: usize, out: &mut [f64]) {
    let matrices = block.as_chunks::<INNER>().0.chunks_exact(size);
    for (sums, matrix) in out.as_chunks_mut().0.iter_mut().zip(matrices) {
        *sums = column_sums(matrix.iter());
    }
}

#[inline(always)]
fn sum_row(row: &[f64]) -> f64 {
    let (whole, rest) = row.as_chunks::<LANES>();
    let lanes = column_sums(whole.iter());
    let [a, b, c, d] = column_sums(lanes.as_chunks().0.iter());
    (a + c) + (b + d) + rest.iter().sum::<f64>()
}

#[inline(always)]
fn sum_wide(block: &[f64], size: usize, inner: usize, out: &mut [f64]) {
    for (sums, matrix) in out.chunks_exact_mut(inner).zip(block.chunks_exact(size * inner)) {
        if inner >= LANES {
            sum_strips::<LANES>(matrix, size, sums);
        } else {
            sum_strips::<4>(matrix, size, sums);
        }
    }
}

/// Sum the columns `WIDTH` at a time. The last strip overlaps its neighbour to stay whole.
#[inline(always)]
fn sum_strips<const WIDTH: usize>(matrix: &[f64], size: usize, sums: &mut [f64]) {
    let inner = sums.len();
    for strip in 0..inner.div_ceil(WIDTH) {
        let first = (strip * WIDTH).min(inner - WIDTH);
        let rows = (0..size).map_while(|row| matrix[row * inner + first..].first_chunk::<WIDTH>());
        sums[first..][..WIDTH].copy_from_slice(&column_sums(rows));
    }
}
