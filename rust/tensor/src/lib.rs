//! Dense tensor kernels and the spectra of small matrices.
