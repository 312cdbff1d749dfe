use segre_runtime::{Context, Result};

const ROWS_PER_TASK: usize = 8;
const LANES: usize = 16;

/// Fill a symmetric `n` × `n` matrix from `distance(i, j)`, `j < i`.
///
/// An unknown distance becomes the shortest detour through a third point, or else the greatest
/// known distance. Returns how many pairs were unknown.
pub fn fill_matrix(
    ctx: &Context,
    matrix: &mut [f64],
    n: usize,
    distance: impl Fn(usize, usize) -> Option<f64> + Sync,
) -> Result<usize> {
    let tasks = matrix.chunks_mut((ROWS_PER_TASK * n).max(1)).enumerate().rev();
    let unknown = ctx.map(tasks, |(task, rows)| {
        let (first, mut unknown) = (task * ROWS_PER_TASK, Vec::new());
        let end = first + rows.len() / n;
        // Columns outermost, so that the task's rows stay in cache.
        for j in 0..end {
            if j % 64 == 0 {
                ctx.check()?;
            }
            for i in first.max(j)..end {
                let found = if i == j { Some(0.0) } else { distance(i, j) };
                rows[(i - first) * n + j] = found.unwrap_or(f64::INFINITY);
                unknown.extend(found.is_none().then_some([i as u32, j as u32]));
            }
        }
        ctx.advance((first..end).sum::<usize>() as u64);
        Ok(unknown)
    })?;
    for first in (0..n).step_by(LANES) {
        for i in first + 1..n {
            for j in first..i.min(first + LANES) {
                matrix[j * n + i] = matrix[i * n + j];
            }
        }
    }

    let unknown = unknown.concat();
    if unknown.is_empty() {
        return Ok(0);
    }
    let greatest = matrix.iter().copied().filter(|d| d.is_finite()).fold(0.0, f64::max);
    let row = |i: u32| &matrix[i as usize * n..][..n];
    let detours = ctx.map(unknown.chunks(1024), |pairs| {
        let detour = |&[i, j]: &[u32; 2]| {
            ctx.simd().vectorize(
                #[inline(always)]
                || shortest_detour(row(i), row(j)),
            )
        };
        Ok(pairs.iter().map(|pair| detour(pair).min(greatest)).collect::<Vec<_>>())
    })?;
    for (pair, detour) in unknown.iter().zip(detours.into_iter().flatten()) {
        let [i, j] = pair.map(|point| point as usize);
        (matrix[i * n + j], matrix[j * n + i]) = (detour, detour);
    }
    Ok(unknown.len())
}

#[inline(always)]
fn shortest_detour(from: &[f64], to: &[f64]) -> f64 {
    let lesser = |a: f64, b: f64| if b < a { b } else { a };
    let ((from, last_from), (to, last_to)) = (from.as_chunks::<LANES>(), to.as_chunks::<LANES>());
    let mut least = [f64::INFINITY; LANES];
    for (from, to) in from.iter().zip(to) {
        for lane in 0..LANES {
            least[lane] = lesser(least[lane], from[lane] + to[lane]);
        }
    }
    let rest = last_from.iter().zip(last_to).map(|(a, b)| a + b);
    least.into_iter().chain(rest).fold(f64::INFINITY, lesser)
}
