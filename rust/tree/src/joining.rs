use segre_runtime::{Context, Result};

use crate::Topology;

/// Saitou and Nei's neighbour-joining tree of a symmetric `n` × `n` matrix, which it consumes.
pub fn neighbour_joining(ctx: &Context, mut distances: Vec<f64>, n: usize) -> Result<Topology> {
    assert!(n >= 2 && distances.len() == n * n);
    let mut sums: Vec<f64> = distances.chunks(n).map(|row| row.iter().sum()).collect();
    let mut nodes = Vec::from_iter(0..n as u32);
    let mut joins = Vec::with_capacity(n - 1);
    for size in (2..=n).rev() {
        ctx.check()?;
        let criterion = |row: usize| {
            let others = distances[row * n..][..row].iter().zip(&sums);
            let own = sums[row];
            others.map(move |(distance, sum)| (size - 2) as f64 * distance - sum - own)
        };
        let least = |row: usize| criterion(row).reduce(|a, b| if b < a { b } else { a });
        let rows = (1..size).filter_map(|row| Some((least(row)?, row)));
        let (best, j) = rows.min_by(|a, b| a.0.total_cmp(&b.0)).expect("two clusters remain");
        let i = criterion(j).position(|value| value == best).unwrap_or(0);

        // The join takes row i, and the last row moves into row j.
        let (between, last) = (distances[i * n + j], size - 1);
        sums[i] = 0.0;
        for k in (0..size).filter(|&k| k != i && k != j) {
            let both = distances[i * n + k] + distances[j * n + k];
            let joined = (both - between) / 2.0;
            (distances[i * n + k], distances[k * n + i]) = (joined, joined);
            sums[k] += joined - both;
            sums[i] += joined;
        }
        for k in (0..last).filter(|&k| k != j) {
            let moved = distances[last * n + k];
            (distances[j * n + k], distances[k * n + j]) = (moved, moved);
        }
        joins.push([nodes[i], nodes[j]]);
        nodes[i] = (n + joins.len() - 1) as u32;
        nodes.swap_remove(j);
        sums.swap_remove(j);
    }
    Ok(Topology::from_joins(&joins))
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use segre_runtime::stream;

    use super::*;
    use crate::Preorder;

    #[test]
    fn a_tree_metric_gives_its_tree() {
        for n in 3..30 {
            let mut rng = stream(0, n as u64);
            let tree = Topology::random(n, &mut rng);
            let preorder = Preorder::new(&tree);
            let mut distances = vec![0.0; n * n];
            for &node in &preorder.nodes()[1..] {
                let length = rng.random_range(0.01..1.0);
                let below =
                    |leaf: usize| preorder.leaves()[preorder.span(node)].contains(&(leaf as u32));
                for (pair, distance) in distances.iter_mut().enumerate() {
                    *distance += length * f64::from(below(pair / n) != below(pair % n));
                }
            }
            let joined = neighbour_joining(&Context::new(1), distances, n).unwrap();
            assert_eq!(joined.splits(), tree.splits());
        }
    }
}
