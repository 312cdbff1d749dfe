//! The product behind every identity between moments and cumulants.

use segre_runtime::{Context, Result, ensure};
use segre_tensor::symmetric::Packing;

/// Add to each entry `scale · Σ first[A] · second[B]`, over the ways to split its axes into a set
/// `A` that holds the last axis and the rest, `B`.
///
/// `first` has the given order, and `second` the remainder of the packing's. Summed over the
/// orders, with cumulants first and moments second, this gives a moment.
pub fn add_split_products(
    ctx: &Context,
    packing: &Packing,
    first_order: usize,
    first: &[f64],
    second: &[f64],
    scale: f64,
    out: &mut [f64],
) -> Result<()> {
    let order = packing.order();
    ensure!(first_order > 0, "the first factor has order 0; it must hold the last axis");
    packing.check("the first factor", first, first_order)?;
    packing.check("the second factor", second, order - first_order)?;
    packing.check("out", out, order)?;
    let mut split = Split { taken: Vec::new(), left: Vec::new() };
    packing.for_each_run(ctx, order, |prefix, lowest| {
        let run = &mut out[packing.run(prefix, lowest)];
        split.each(prefix, first_order - 1, scale, &mut |split, ways| {
            let factor = ways * second[packing.position(&split.left)];
            for (sum, value) in run.iter_mut().zip(&first[packing.run(&split.taken, lowest)]) {
                *sum += factor * value;
            }
        });
    })
}

struct Split {
    taken: Vec<usize>,
    left: Vec<usize>,
}

impl Split {
    /// Visit each distinct way to take `wanted` of the ascending `indices`, with `ways` times the
    /// number of choices of axes that give it. Few variables thus allow high orders.
    fn each(
        &mut self,
        indices: &[usize],
        wanted: usize,
        ways: f64,
        visit: &mut impl FnMut(&Self, f64),
    ) {
        let lengths = (self.taken.len(), self.left.len());
        if wanted == 0 || wanted == indices.len() {
            self.taken.extend(&indices[..wanted]);
            self.left.extend(&indices[wanted..]);
            visit(self, ways);
            return self.truncate(lengths);
        }
        let (equal, rest) = indices.split_at(indices.partition_point(|&i| i == indices[0]));
        let mut choices = 1.0;
        for count in 0..=equal.len().min(wanted) {
            if wanted - count <= rest.len() {
                self.taken.extend(&equal[..count]);
                self.left.extend(&equal[count..]);
                self.each(rest, wanted - count, ways * choices, visit);
                self.truncate(lengths);
            }
            choices = choices * (equal.len() - count) as f64 / (count + 1) as f64;
        }
    }

    fn truncate(&mut self, (taken, left): (usize, usize)) {
        self.taken.truncate(taken);
        self.left.truncate(left);
    }
}
