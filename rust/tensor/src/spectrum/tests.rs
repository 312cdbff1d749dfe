use rand::RngExt;
use segre_runtime::{SimdLevel, Stream, stream};

use super::*;

/// One-sided Jacobi: rotate pairs of rows until all are orthogonal. Ascending.
fn reference(matrix: &[f64], side: usize) -> Vec<f64> {
    let mut rows: Vec<Vec<f64>> = matrix.chunks(side).map(<[f64]>::to_vec).collect();
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(x, y)| x * y).sum::<f64>();
    for _ in 0..20 {
        for (i, j) in (0..side).flat_map(|i| (0..i).map(move |j| (i, j))) {
            let (a, b) = (rows[i].clone(), rows[j].clone());
            let angle = (2.0 * dot(&a, &b) / (dot(&a, &a) - dot(&b, &b))).atan() / 2.0;
            let (sine, cosine) = if angle.is_nan() { (0.0, 1.0) } else { angle.sin_cos() };
            for k in 0..side {
                (rows[i][k], rows[j][k]) =
                    (cosine * a[k] + sine * b[k], cosine * b[k] - sine * a[k]);
            }
        }
    }
    let mut values: Vec<f64> = rows.iter().map(|row| dot(row, row).sqrt()).collect();
    values.sort_by(f64::total_cmp);
    values
}

/// Dense, sparse, low-rank, graded, repeated and zero spectra, at any scale.
fn awkward_matrix(rng: &mut Stream, side: usize) -> Vec<f64> {
    let (kind, rank) = (rng.random_range(0..7), rng.random_range(0..=side));
    let scale = 10f64.powi(rng.random_range(-30..30));
    let factors: Vec<f64> = (0..2 * side * side).map(|_| rng.random_range(-1.0..1.0)).collect();
    let product = |i: usize, j: usize, decay: f64| -> f64 {
        let term =
            |r| factors[i * side + r] * factors[(side + j) * side + r] * decay.powi(r as i32);
        (0..rank).map(term).sum()
    };
    let entry = |cell: usize| match (kind, cell / side, cell % side) {
        (0, ..) => factors[cell],
        (1, ..) => f64::from(rng.random_bool(0.1)) * f64::from(rng.random_range(1..4)),
        (2, i, j) => product(i, j, 1.0),
        (3, i, j) => product(i, j, 0.05),
        (4, i, j) => f64::from((i + rank) % side == j),
        (5, i, j) => f64::from(i == j) * (1.0 + 1e-10 * factors[cell]) + 0.25,
        (_, i, j) => f64::from(i == j || i + 1 == j) * factors[cell].powi(21),
    };
    (0..side * side).map(entry).map(|entry| entry * scale).collect()
}

fn solve(simd: SimdLevel, matrices: &[Vec<f64>], count: usize) -> Vec<Lanes> {
    let cells: Vec<u32> = (0..matrices[0].len() as u32).collect();
    let lanes = |&cell: &u32| std::array::from_fn(|lane| matrices[lane][cell as usize]);
    let entries: Vec<Lanes> = cells.iter().map(lanes).collect();
    smallest_squares(&Context::new(1).with_simd(simd), &entries, &cells, count).unwrap()
}

#[test]
fn every_level_agrees_with_jacobi() {
    for case in 0..120 {
        let mut rng = stream(1, case);
        let side = [1, 2, 3, 4, 9, 16, 16, 25][case as usize % 8];
        let matrices: Vec<_> = (0..LANES).map(|_| awkward_matrix(&mut rng, side)).collect();
        let expected: Vec<_> = matrices.iter().map(|matrix| reference(matrix, side)).collect();
        for simd in SimdLevel::available() {
            let squares = solve(simd, &matrices, side);
            for (lane, expected) in expected.iter().enumerate() {
                for (square, &value) in squares.iter().zip(expected) {
                    let error = (square[lane].sqrt() - value).abs();
                    let allowed = 1e-10 * value + 5e-15 * expected[side - 1];
                    assert!(error <= allowed, "case {case}, lane {lane}: {error:e} off {value:e}");
                }
            }
        }
    }
}

#[test]
fn a_lane_gives_the_same_bits_beside_any_neighbours() {
    let mut rng = stream(2, 0);
    let matrices: Vec<_> = (0..LANES).map(|_| awkward_matrix(&mut rng, 16)).collect();
    for simd in SimdLevel::available() {
        let together = solve(simd, &matrices, 6);
        for (lane, matrix) in matrices.iter().enumerate() {
            let alone = solve(simd, &vec![matrix.clone(); LANES], 6);
            assert!(together.iter().zip(alone).all(|(a, b)| a[lane].to_bits() == b[0].to_bits()));
        }
    }
}
