//! Named loci, which share out an alignment's sites.

/// Empty if the file names no loci.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Loci {
    pub names: Vec<String>,
    /// The sites from first to last, as runs: an index into `names`, and a number of sites.
    pub runs: Vec<(usize, usize)>,
}

impl Loci {
    /// Give the next `n_sites` to `locus`.
    pub(crate) fn extend(&mut self, locus: usize, n_sites: usize) {
        match self.runs.last_mut() {
            Some((last, length)) if *last == locus => *length += n_sites,
            _ => self.runs.push((locus, n_sites)),
        }
    }
}
