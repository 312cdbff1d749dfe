//! Between the packed entries of a symmetric tensor and the dense ones that they stand for.

use segre_runtime::{Context, Result, ensure};

use super::{Packing, advance};
use crate::view::check_length;

const ROWS_PER_CHECK: usize = 4096;

/// Write every entry of the dense tensor.
pub fn unpack(ctx: &Context, packing: &Packing, packed: &[f64], out: &mut [f64]) -> Result<()> {
    check_pair(packing, packed, out)?;
    for_each_dense(ctx, packing, |dense, position| out[dense] = packed[position])
}

/// Write the mean of each set of entries that symmetry identifies, and return the greatest
/// distance of an entry from the first of its set.
pub fn pack(ctx: &Context, packing: &Packing, dense: &[f64], out: &mut [f64]) -> Result<f64> {
    check_pair(packing, out, dense)?;
    // Averaging differences from the first entry leaves a symmetric tensor exact.
    let mut excess: Vec<[f64; 2]> = ctx.budget().zeroed(out.len(), "packing", "give less data")?;
    let mut asymmetry = 0.0f64;
    for_each_dense(ctx, packing, |at, position| {
        let [sum, count] = &mut excess[position];
        if *count == 0.0 {
            out[position] = dense[at];
        }
        let difference = dense[at] - out[position];
        (*sum, *count) = (*sum + difference, *count + 1.0);
        asymmetry = asymmetry.max(difference.abs());
    })?;
    out.iter_mut().zip(excess).for_each(|(first, [sum, count])| *first += sum / count);
    Ok(asymmetry)
}

/// Write how many dense entries each packed one stands for.
pub fn multiplicities(ctx: &Context, packing: &Packing, out: &mut [f64]) -> Result<()> {
    let order = packing.order();
    packing.check("out", out, order)?;
    if order == 0 {
        out.fill(1.0);
        return Ok(());
    }
    packing.for_each_run(ctx, order, |prefix, lowest| {
        let (mut arrangements, mut repeats) = (1.0, 0.0);
        for at in 0..prefix.len() {
            repeats = if at > 0 && prefix[at] == prefix[at - 1] { repeats + 1.0 } else { 1.0 };
            arrangements = arrangements * (at + 1) as f64 / repeats;
        }
        let run = &mut out[packing.run(prefix, lowest)];
        run.fill(arrangements * order as f64);
        run[0] /= repeats + 1.0;
    })
}

/// Write the ascending indices of each packed entry.
pub fn indices(packing: &Packing, out: &mut [i64]) -> Result<()> {
    let order = packing.order();
    let fits = packing.size(order).checked_mul(order) == Some(out.len());
    ensure!(fits, "out has {} entries; give {order} for each packed one", out.len());
    let mut tuple = vec![0; order];
    for row in out.chunks_exact_mut(order.max(1)) {
        row.iter_mut().zip(&tuple).for_each(|(slot, &index)| *slot = index as i64);
        advance(&mut tuple, packing.dim());
    }
    Ok(())
}

fn check_pair(packing: &Packing, packed: &[f64], dense: &[f64]) -> Result<()> {
    packing.check("the packed tensor", packed, packing.order())?;
    check_length("the dense tensor", dense, std::iter::repeat_n(packing.dim(), packing.order()))
}

/// Call `visit(dense offset, packed position)` for each dense entry, in C order.
fn for_each_dense(
    ctx: &Context,
    packing: &Packing,
    mut visit: impl FnMut(usize, usize),
) -> Result<()> {
    let (dim, order) = (packing.dim(), packing.order());
    if order == 0 {
        visit(0, 0);
        return Ok(());
    }
    let mut tuple = vec![0; order];
    for row in 0..dim.pow(order as u32 - 1) {
        let mut digits = row;
        for index in &mut tuple[1..] {
            (*index, digits) = (digits % dim, digits / dim);
        }
        tuple[1..].sort_unstable();
        // The last index moves through the others as it grows.
        let mut place = 0;
        for last in 0..dim {
            while place + 1 < order && tuple[place + 1] < last {
                tuple[place] = tuple[place + 1];
                place += 1;
            }
            tuple[place] = last;
            visit(row * dim + last, packing.position(&tuple));
        }
        if row % ROWS_PER_CHECK == 0 {
            ctx.check()?;
        }
    }
    Ok(())
}
