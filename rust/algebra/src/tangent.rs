//! What tangent spaces at random points show: dimension, identifiability and the finest grading.

use segre_runtime::{Context, Error, Result, Stream};

use crate::circuit::{Circuit, Point, SMALLER_MODEL};
use crate::echelon::Echelon;
use crate::field::{LANES, Lanes};

/// How many random trials must add nothing before a span is taken to be whole.
pub const CONFIRMATIONS: usize = 3;

#[derive(Debug, PartialEq, Eq)]
pub struct Ranks {
    pub image: usize,
    pub cone: usize,
    /// For each parameter, whether it is constant along the fibres of the map.
    pub identifiable: Vec<bool>,
}

/// The generic rank of the Jacobian. A rank at a point never exceeds it.
pub fn ranks(ctx: &Context, circuit: &Circuit, rng: &mut Stream) -> Result<Ranks> {
    let (n, m) = (circuit.n_coordinates(), circuit.n_parameters);
    ctx.budget().require(
        Echelon::bytes(m as f64, (n + m) as f64),
        "the Jacobian",
        SMALLER_MODEL,
    )?;
    let mut best = ranks_at_a_point(ctx, circuit, rng)?;
    for _ in 1..CONFIRMATIONS {
        if best.image == m && best.cone == n.min(m + 1) {
            break;
        }
        let next = ranks_at_a_point(ctx, circuit, rng)?;
        if next.image > best.image {
            (best.image, best.identifiable) = (next.image, next.identifiable);
        } else if next.image == best.image {
            best.identifiable.iter_mut().zip(next.identifiable).for_each(|(all, one)| *all &= one);
        }
        best.cone = best.cone.max(next.cone);
    }
    Ok(best)
}

fn ranks_at_a_point(ctx: &Context, circuit: &Circuit, rng: &mut Stream) -> Result<Ranks> {
    let (n, m) = (circuit.n_coordinates(), circuit.n_parameters);
    ctx.begin("dimension", m as u64)?;
    let point = circuit.point(ctx, rng)?;
    // An identity beside the derivatives records which combinations of them vanish.
    let mut echelon = Echelon::new(circuit.field, n + m);
    for first in (0..m).step_by(LANES) {
        let (slopes, height) = (circuit.derivatives(ctx, &point, first)?, LANES.min(m - first));
        echelon.absorb(ctx, height, |rows| {
            slopes.iter().enumerate().for_each(|(column, lanes)| rows.set_column(column, lanes));
            (0..height).for_each(|row| rows.set_row(row, n + first + row, &[1]));
        })?;
        ctx.advance(height as u64);
    }
    let fibre = echelon.rows_from(n);
    echelon.absorb_rows(ctx, &[point.coordinates])?;
    Ok(Ranks {
        image: m - fibre.len(),
        cone: echelon.pivots().filter(|&pivot| pivot < n).count(),
        identifiable: (0..m).map(|at| fibre.iter().all(|direction| direction[at] == 0)).collect(),
    })
}

/// Every way to weight some coordinates that leaves the equations among them homogeneous.
pub struct Grading {
    /// The coordinates, none of which vanishes on the whole cone.
    pub variables: Vec<u32>,
    /// The reduced echelon basis of the weights, with a column for each variable.
    pub weights: Vec<Vec<u32>>,
    /// The dimension of the cone's projection to the variables.
    pub dimension: usize,
}

impl Grading {
    /// Whether the scalings have a dense orbit, so that monomials of one weight are proportional.
    pub fn is_toric(&self) -> bool {
        self.weights.len() == self.dimension
    }
}

/// The finest grading of the coordinates that are not identically zero.
pub fn grading(ctx: &Context, circuit: &Circuit, rng: &mut Stream) -> Result<Grading> {
    let panel = circuit.panel(ctx, rng)?;
    let variables = (0..panel.len() as u32).filter(|&at| panel[at as usize] != [0; LANES]);
    grading_of(ctx, circuit, variables.collect(), rng)
}

/// Scaling each `x[i]` by `t^w[i]` keeps the cone exactly when `w x` is tangent to it at every
/// `x`. So the weights are the intersection of the tangent spaces, each divided by its point. This
/// depends on the cone alone, however it is parametrised.
pub(crate) fn grading_of(
    ctx: &Context,
    circuit: &Circuit,
    variables: Vec<u32>,
    rng: &mut Stream,
) -> Result<Grading> {
    let n = variables.len();
    let most = n.min(circuit.n_parameters + 1);
    ctx.budget().require(32.0 * most as f64 * n as f64, "finding the grading", SMALLER_MODEL)?;
    ctx.begin("grading", 0)?;
    let (mut weights, mut dimension, mut confirmed) = (Vec::<Vec<u32>>::new(), 0, 0);
    // Each useful point removes a weight, and the others are rare.
    for _ in 0..2 * most + 64 {
        if confirmed == CONFIRMATIONS || dimension == n {
            // Rows that come latest pivot first are fully reduced as they arrive.
            let mut reduced = Echelon::new(circuit.field, n);
            reduced.absorb_rows(ctx, &weights)?;
            weights = reduced.rows_from(0);
            weights.reverse();
            return Ok(Grading { variables, weights, dimension });
        }
        let point = circuit.point(ctx, rng)?;
        if variables.iter().any(|&at| point.coordinates[at as usize] == 0) {
            continue;
        }
        let tangent = relative_tangent(ctx, circuit, &point, &variables)?;
        if tangent.len() > dimension {
            (dimension, weights, confirmed) = (tangent.len(), tangent, 0);
        } else if tangent.len() == dimension {
            // Zassenhaus: among the rows [t, 0] and [w, w], those that start with zeros end with
            // the intersection.
            let mut both = Echelon::new(circuit.field, 2 * n);
            both.absorb_rows(ctx, &tangent)?;
            both.absorb_rows(ctx, &weights.iter().map(|row| row.repeat(2)).collect::<Vec<_>>())?;
            let common = both.rows_from(n);
            confirmed = if common.len() == weights.len() { confirmed + 1 } else { 0 };
            weights = common;
        }
    }
    Err(Error::Input("the map is degenerate at every point tried; give another rng".into()))
}

fn relative_tangent(
    ctx: &Context,
    circuit: &Circuit,
    point: &Point,
    variables: &[u32],
) -> Result<Vec<Vec<u32>>> {
    let (field, m) = (circuit.field, circuit.n_parameters);
    let divider = |&at: &u32| field.divider(point.coordinates[at as usize]);
    let dividers: Vec<u32> = variables.iter().map(divider).collect();
    let mut echelon = Echelon::new(field, variables.len());
    echelon.absorb_rows(ctx, &[vec![1; variables.len()]])?;
    for first in (0..m).step_by(LANES) {
        let slopes: Vec<Lanes> = circuit.derivatives(ctx, point, first)?;
        echelon.absorb(
            ctx,
            LANES.min(m - first),
            #[inline(always)]
            |rows| {
                for (column, (&at, &divider)) in variables.iter().zip(&dividers).enumerate() {
                    let relative = field.mul_lanes(&slopes[at as usize], &[divider; LANES]);
                    rows.set_column(column, &relative);
                }
            },
        )?;
    }
    Ok(echelon.rows_from(0))
}

#[cfg(test)]
mod tests {
    use segre_runtime::stream;

    use super::*;
    use crate::field::{Field, random_prime};

    #[test]
    fn one_unlucky_point_does_not_lower_the_rank() {
        // The map is (x − c)², with c the x of one of the points that will be drawn.
        let steps = [[0, 0, 0], [1, 0, 0], [3, 0, 1], [4, 2, 2]];
        let (ctx, field) = (Context::new(1), Field::new(random_prime(0)).unwrap());
        let rng = &mut stream(0, 0);
        for n_before in 0..CONFIRMATIONS {
            let plain = Circuit::new(field, 1, &steps, &[1], &[0]).unwrap();
            let constants = [field.mul(plain.point(&ctx, rng).unwrap().coordinates[0], 1)];
            let circuit = Circuit::new(field, 1, &steps, &constants, &[3]).unwrap();
            let again = &mut stream(0, 0);
            let mut images =
                std::iter::repeat_with(|| ranks_at_a_point(&ctx, &circuit, again).unwrap().image);
            assert_eq!(images.nth(n_before), Some(0));
            let found = ranks(&ctx, &circuit, &mut stream(0, 0)).unwrap();
            assert_eq!(found, Ranks { image: 1, cone: 1, identifiable: vec![true] });
        }
    }
}
