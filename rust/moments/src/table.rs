//! Moments and cumulants in a table whose entry `u` belongs to the monomial `X^u`.

use segre_runtime::{Context, Result, ensure};

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    ToCumulants,
    ToMoments,
}

/// Solve `μ[u] = Σ C(u − e, v) κ[v + e] μ[u − e − v]` for one table given the other, where `e`
/// is one unit on the first axis that `u` uses. The first moment is 1 and the first cumulant 0.
pub fn convert_table(
    ctx: &Context,
    shape: &[usize],
    given: &[f64],
    direction: Direction,
    out: &mut [f64],
) -> Result<()> {
    let size = shape.iter().try_fold(1usize, |size, &axis| size.checked_mul(axis));
    let fits = size == Some(given.len()) && size == Some(out.len()) && !out.is_empty();
    ensure!(fits, "shape is {shape:?}; give two nonempty tables of that shape");
    ctx.budget().require(32.0 * out.len() as f64, "converting a table", "give a marginal")?;
    out.fill(0.0);
    out[0] = if direction == Direction::ToMoments { 1.0 } else { 0.0 };
    // The offset of each `v`, with its binomial coefficient.
    let mut terms: Vec<(usize, f64)> = Vec::new();
    ctx.begin("converting a table", out.len() as u64 - 1)?;
    for entry in 1..out.len() {
        terms.clear();
        terms.push((0, 1.0));
        let (mut stride, mut unit) = (1, 0);
        for &states in shape.iter().rev() {
            let mut power = entry / stride % states;
            if power > 0 && entry < stride * states {
                (unit, power) = (stride, power - 1);
            }
            let (known, mut binomial) = (terms.len(), 1.0);
            for step in 1..=power {
                binomial = binomial * (power + 1 - step) as f64 / step as f64;
                terms.extend_from_within(..known);
                for (offset, ways) in &mut terms[step * known..] {
                    (*offset, *ways) = (*offset + step * stride, *ways * binomial);
                }
            }
            stride *= states;
        }
        let (cumulants, moments, sign) = match direction {
            Direction::ToCumulants => (&*out, given, -1.0),
            Direction::ToMoments => (given, &*out, 1.0),
        };
        // The last term is the entry's own cumulant.
        let lower = terms[..terms.len() - 1].iter();
        let sum: f64 =
            lower.map(|(v, ways)| ways * cumulants[v + unit] * moments[entry - unit - v]).sum();
        out[entry] = given[entry] + sign * sum;
        ctx.advance(1);
        ctx.check()?;
    }
    Ok(())
}
