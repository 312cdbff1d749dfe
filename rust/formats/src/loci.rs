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

    /// The loci of the sites that are `kept`, which has an entry for each.
    pub(crate) fn retained(self, mut kept: &[bool]) -> Self {
        let (mut loci, mut numbers) = (Self::default(), vec![None; self.names.len()]);
        for (locus, length) in self.runs {
            let run;
            (run, kept) = kept.split_at(length);
            if let n_sites @ 1.. = run.iter().filter(|&&kept| kept).count() {
                let number = *numbers[locus].get_or_insert_with(|| {
                    loci.names.push(self.names[locus].clone());
                    loci.names.len() - 1
                });
                loci.extend(number, n_sites);
            }
        }
        loci
    }
}
