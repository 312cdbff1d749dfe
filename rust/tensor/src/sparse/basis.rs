//! Orthonormal vectors, stored end to end.

/// Of the image of a unit vector under a matrix of norm 1, a part this short is rounding error.
const NEGLIGIBLE: f64 = 1e-17;

#[inline(always)]
pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

#[inline(always)]
pub(super) fn add_multiple(target: &mut [f64], factor: f64, vector: &[f64]) {
    for (to, from) in target.iter_mut().zip(vector) {
        *to += factor * from;
    }
}

/// Append the direction of `vector` that `basis` lacks, if it has one. The vector's coordinates in
/// the longer basis are added up through `coordinate(index, part)`.
#[inline(always)]
pub(super) fn extend(
    basis: &mut Vec<f64>,
    vector: &mut [f64],
    mut coordinate: impl FnMut(usize, f64),
) {
    let count = basis.len() / vector.len();
    let mut norm = dot(vector, vector).sqrt();
    loop {
        for (index, known) in basis.chunks(vector.len()).enumerate() {
            let part = dot(known, vector);
            add_multiple(vector, -part, known);
            coordinate(index, part);
        }
        let before = std::mem::replace(&mut norm, dot(vector, vector).sqrt());
        if norm <= NEGLIGIBLE || count == vector.len() {
            return;
        }
        // Only a pass that cancels little leaves the vector orthogonal to working precision.
        if norm > 0.7 * before {
            break;
        }
    }
    coordinate(count, norm);
    let scale = norm.recip();
    basis.extend(vector.iter().map(|entry| entry * scale));
}
