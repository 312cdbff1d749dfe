use std::path::{Path, PathBuf};

use numpy::ndarray::ArrayView1;
use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use segre_formats::{Nodes, Source, SpeciesMap};
use segre_runtime::{Result, Table};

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
        let contents = segre_formats::load(path, ctx)?;
        let source = Source::new(&path.to_string_lossy(), contents.bytes(), ctx)?;
        Ok((read(&source)?, source.into_warnings()))
    })
}

/// Keeps the memory of a matrix of codes alive for NumPy.
#[pyclass(frozen, module = "segre._native.formats")]
struct CodeMemory(Table<i8>);

fn code_matrix(py: Python<'_>, codes: Table<i8>, n_taxa: usize) -> PyResult<Codes<'_>> {
    let owner = Bound::new(py, CodeMemory(codes))?;
    let view = ArrayView1::from(&*owner.get().0);
    let shape = [n_taxa, view.len() / n_taxa];
    // SAFETY: the array keeps `owner` alive, and a frozen class never moves or frees its table
    // before it is dropped.
    let flat = unsafe { PyArray1::borrow_from_array(&view, owner.clone().into_any()) };
    flat.readwrite().make_nonwriteable();
    flat.reshape(shape)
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
    let codes = code_matrix(py, alignment.codes, alignment.names.len())?;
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
