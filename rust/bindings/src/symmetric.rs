use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;
use segre_runtime::{Context, Result};
use segre_tensor::symmetric::{self, Packing};

use crate::arrays::{slice, slice_mut};
use crate::runtime::Runtime;

/// The number of variables, and the order.
#[derive(FromPyObject, Clone, Copy)]
pub struct Shape(usize, usize);

impl Shape {
    pub fn packing(self, ctx: &Context) -> Result<Packing> {
        Packing::new(ctx, self.0, self.1)
    }
}

#[pyfunction]
fn unpack(
    py: Python<'_>,
    runtime: &Runtime,
    shape: Shape,
    packed: PyReadonlyArray1<'_, f64>,
    mut out: PyReadwriteArray1<'_, f64>,
) -> PyResult<()> {
    let (packed, out) = (slice(&packed)?, slice_mut(&mut out)?);
    runtime.run(py, |ctx| symmetric::unpack(ctx, &shape.packing(ctx)?, packed, out))
}

#[pyfunction]
fn pack(
    py: Python<'_>,
    runtime: &Runtime,
    shape: Shape,
    dense: PyReadonlyArray1<'_, f64>,
    mut out: PyReadwriteArray1<'_, f64>,
) -> PyResult<f64> {
    let (dense, out) = (slice(&dense)?, slice_mut(&mut out)?);
    runtime.run(py, |ctx| symmetric::pack(ctx, &shape.packing(ctx)?, dense, out))
}

#[pyfunction]
fn multiplicities(
    py: Python<'_>,
    runtime: &Runtime,
    shape: Shape,
    mut out: PyReadwriteArray1<'_, f64>,
) -> PyResult<()> {
    let out = slice_mut(&mut out)?;
    runtime.run(py, |ctx| symmetric::multiplicities(ctx, &shape.packing(ctx)?, out))
}

#[pyfunction]
fn indices(
    py: Python<'_>,
    runtime: &Runtime,
    shape: Shape,
    mut out: PyReadwriteArray1<'_, i64>,
) -> PyResult<()> {
    let out = slice_mut(&mut out)?;
    runtime.run(py, |ctx| symmetric::indices(&shape.packing(ctx)?, out))
}

#[pyfunction]
fn contract(
    py: Python<'_>,
    runtime: &Runtime,
    shape: Shape,
    packed: PyReadonlyArray1<'_, f64>,
    vector: PyReadonlyArray1<'_, f64>,
    mut out: PyReadwriteArray1<'_, f64>,
) -> PyResult<()> {
    let (packed, vector, out) = (slice(&packed)?, slice(&vector)?, slice_mut(&mut out)?);
    runtime.run(py, |ctx| symmetric::contract(ctx, &shape.packing(ctx)?, packed, vector, out))
}

#[pyfunction]
fn transform(
    py: Python<'_>,
    runtime: &Runtime,
    old: Shape,
    packed: PyReadonlyArray1<'_, f64>,
    matrix: PyReadonlyArray1<'_, f64>,
    new: Shape,
    mut out: PyReadwriteArray1<'_, f64>,
) -> PyResult<()> {
    let (packed, matrix, out) = (slice(&packed)?, slice(&matrix)?, slice_mut(&mut out)?);
    runtime.run(py, |ctx| {
        symmetric::transform(ctx, &old.packing(ctx)?, packed, matrix, &new.packing(ctx)?, out)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(contract, module)?)?;
    module.add_function(wrap_pyfunction!(indices, module)?)?;
    module.add_function(wrap_pyfunction!(multiplicities, module)?)?;
    module.add_function(wrap_pyfunction!(pack, module)?)?;
    module.add_function(wrap_pyfunction!(transform, module)?)?;
    module.add_function(wrap_pyfunction!(unpack, module)?)
}
