use std::path::{Path, PathBuf};

use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use segre_formats::{Nodes, Source, SpeciesMap};
use segre_runtime::Result;

use crate::runtime::Runtime;

type Warnings = Vec<String>;
type Array<'py, T> = Bound<'py, PyArray1<T>>;
type Codes<'py> = Bound<'py, PyArray2<i8>>;
type NodeArrays<'py> = (Array<'py, i64>, Vec<Option<String>>, Array<'py, f64>, Array<'py, f64>);

fn read_file<T: Send>(
    py: Python<'_>,
    runtime: &Runtime,
    path: &Path,
    read: impl FnOnce(&Source) -> Result<T> + Send,
) -> PyResult<(T, Warnings)> {
    runtime.run(py, |ctx| {
        let bytes = segre_formats::load(path, ctx)?;
        let source = Source::new(&path.to_string_lossy(), &bytes, ctx)?;
        Ok((read(&source)?, source.into_warnings()))
    })
}

fn node_arrays(py: Python<'_>, nodes: Nodes) -> NodeArrays<'_> {
    let [lengths, support] = [nodes.lengths, nodes.support].map(|v| PyArray1::from_vec(py, v));
    (PyArray1::from_vec(py, nodes.parents), nodes.names, lengths, support)
}

#[pyfunction]
fn read_alignment<'py>(
    py: Python<'py>,
    runtime: &Runtime,
    path: PathBuf,
) -> PyResult<(Vec<String>, &'static str, Codes<'py>, &'static str, Warnings)> {
    let ((alignment, format), warnings) =
        read_file(py, runtime, &path, segre_formats::read_alignment)?;
    let n_taxa = alignment.names.len();
    let shape = [n_taxa, alignment.codes.len() / n_taxa];
    let codes = PyArray1::from_vec(py, alignment.codes).reshape(shape)?;
    Ok((alignment.names, alignment.alphabet.name(), codes, format.name(), warnings))
}

#[pyfunction]
fn read_tree<'py>(py: Python<'py>, runtime: &Runtime, path: PathBuf) -> PyResult<NodeArrays<'py>> {
    Ok(node_arrays(py, read_file(py, runtime, &path, segre_formats::read_tree)?.0))
}

#[pyfunction]
fn read_newick<'py>(py: Python<'py>, runtime: &Runtime, text: &[u8]) -> PyResult<NodeArrays<'py>> {
    let nodes = runtime
        .run(py, |ctx| segre_formats::read_newick(&Source::new("Newick text", text, ctx)?))?;
    Ok(node_arrays(py, nodes))
}

#[pyfunction]
fn read_species(
    py: Python<'_>,
    runtime: &Runtime,
    path: PathBuf,
    samples: Vec<String>,
) -> PyResult<(SpeciesMap, Warnings)> {
    read_file(py, runtime, &path, |source| segre_formats::read_species(source, &samples))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(read_alignment, module)?)?;
    module.add_function(wrap_pyfunction!(read_newick, module)?)?;
    module.add_function(wrap_pyfunction!(read_species, module)?)?;
    module.add_function(wrap_pyfunction!(read_tree, module)?)
}
