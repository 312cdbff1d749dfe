mod comparison;
mod patterns;
mod quartets;
mod splits;
mod trees;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    comparison::register(module)?;
    patterns::register(module)?;
    quartets::register(module)?;
    splits::register(module)?;
    trees::register(module)
}
