//! Borrowing NumPy's memory. rust-numpy's own `as_slice` also accepts Fortran order.

use numpy::ndarray::Dimension;
use numpy::{Element, PyReadonlyArray, PyReadwriteArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::runtime::InputError;

fn not_c_ordered() -> PyErr {
    InputError::new_err("the native module needs aligned, C-ordered arrays")
}

pub fn slice<'a, T: Element, D: Dimension>(
    array: &'a PyReadonlyArray<'_, T, D>,
) -> PyResult<&'a [T]> {
    let ordered = array.is_c_contiguous();
    array.as_slice().ok().filter(|_| ordered).ok_or_else(not_c_ordered)
}

pub fn slice_mut<'a, T: Element, D: Dimension>(
    array: &'a mut PyReadwriteArray<'_, T, D>,
) -> PyResult<&'a mut [T]> {
    let ordered = array.is_c_contiguous();
    array.as_slice_mut().ok().filter(|_| ordered).ok_or_else(not_c_ordered)
}
