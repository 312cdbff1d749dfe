//! Where each entry of a packed symmetric tensor lies.
//!
//! Entries that differ in their last index alone are neighbours. Such a *run* belongs to a
//! *prefix*, and its last index goes from the prefix's greatest to the last variable.

use segre_runtime::{Context, Error, Result, ensure};

const RUNS_PER_CHECK: usize = 4096;

/// The layout of the symmetric tensors on `dim` variables, of each order up to `order`.
pub struct Packing {
    dim: usize,
    order: usize,
    /// `counts[k][m]` is the number of ascending `k`-tuples of `m` variables.
    counts: Vec<Vec<usize>>,
}

impl Packing {
    pub fn new(ctx: &Context, dim: usize, order: usize) -> Result<Self> {
        ensure!(dim > 0, "a symmetric tensor has no variables; give at least one");
        let bytes = (order as f64 + 1.0) * (dim as f64 + 4.0) * 8.0;
        ctx.budget().require(bytes, "the index of a symmetric tensor", "give a smaller one")?;
        let too_large =
            || Error::TooLarge(format!("order {order} on {dim} variables is too large"));
        let mut counts = vec![vec![1usize; dim + 1]];
        for shorter in 0..order {
            let mut row = vec![0usize; dim + 1];
            for m in 1..=dim {
                row[m] = row[m - 1].checked_add(counts[shorter][m]).ok_or_else(too_large)?;
            }
            counts.push(row);
        }
        Ok(Self { dim, order, counts })
    }

    pub fn dim(&self) -> usize {
        self.dim
    }

    pub fn order(&self) -> usize {
        self.order
    }

    /// The number of distinct entries at this order.
    pub fn size(&self, order: usize) -> usize {
        self.counts[order][self.dim]
    }

    /// The number of entries with no index below `lowest`. They come last.
    pub fn size_from(&self, order: usize, lowest: usize) -> usize {
        self.counts[order][self.dim - lowest]
    }

    /// The position of the entry with these ascending indices.
    #[inline]
    pub fn position(&self, tuple: &[usize]) -> usize {
        self.last_with_prefix(tuple, tuple.len())
    }

    /// The position of the last entry of this order whose indices start with `prefix`.
    #[inline]
    pub fn last_with_prefix(&self, prefix: &[usize], order: usize) -> usize {
        let later = prefix.iter().enumerate().map(|(at, &i)| self.size_from(order - at, i + 1));
        self.size(order) - 1 - later.sum::<usize>()
    }

    /// The positions of the entries `[prefix.., last]` for every `last` from `lowest` on.
    #[inline]
    pub fn run(&self, prefix: &[usize], lowest: usize) -> std::ops::Range<usize> {
        let end = self.last_with_prefix(prefix, prefix.len() + 1) + 1;
        end - (self.dim - lowest)..end
    }

    /// Call `visit(prefix, lowest last index)` for each run of a positive order, in turn.
    #[inline(always)]
    pub fn for_each_run(
        &self,
        ctx: &Context,
        order: usize,
        mut visit: impl FnMut(&[usize], usize),
    ) -> Result<()> {
        let mut prefix = vec![0; order - 1];
        for done in 1..=self.size(order - 1) {
            visit(&prefix, prefix.last().copied().unwrap_or(0));
            advance(&mut prefix, self.dim);
            if done % RUNS_PER_CHECK == 0 {
                ctx.check()?;
            }
        }
        Ok(())
    }

    /// Check that `values` can be a tensor of this order.
    pub fn check<T>(&self, name: &str, values: &[T], order: usize) -> Result<()> {
        ensure!(order <= self.order, "{name} has order {order}; give at most {}", self.order);
        let (length, size) = (values.len(), self.size(order));
        ensure!(length == size, "{name} has {length} entries; give {size}");
        Ok(())
    }
}

/// Step to the next ascending tuple. The last one stays as it is.
#[inline]
pub fn advance(tuple: &mut [usize], dim: usize) {
    if let Some(at) = tuple.iter().rposition(|&index| index + 1 < dim) {
        let next = tuple[at] + 1;
        tuple[at..].fill(next);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_count_the_tuples_in_turn() {
        for (dim, order, size) in [(1, 3, 1), (4, 0, 1), (3, 4, 15), (6, 3, 56)] {
            let packing = Packing::new(&Context::new(1), dim, order).unwrap();
            assert_eq!(packing.size(order), size);
            let mut tuple = vec![0; order];
            for position in 0..size {
                assert_eq!(packing.position(&tuple), position);
                advance(&mut tuple, dim);
            }
        }
    }

    #[test]
    fn a_size_that_overflows_is_refused() {
        assert!(matches!(Packing::new(&Context::new(1), 1000, 50), Err(Error::TooLarge(_))));
    }

    #[test]
    fn a_tensor_of_another_length_or_a_higher_order_is_refused() {
        let packing = Packing::new(&Context::new(1), 3, 2).unwrap();
        let passes = |length, order| packing.check("t", &vec![0.0; length], order).is_ok();
        assert!(passes(6, 2) && passes(3, 1) && !passes(5, 2) && !passes(7, 2) && !passes(10, 3));
    }
}
