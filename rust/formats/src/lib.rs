//! Readers of alignments, trees and species maps.
//!
//! A file becomes a [`Source`], whose parsers work on slices of its text, so that any slice can
//! name its own line and column. To add an alignment format, recognise it in `format` and write a
//! parser that says where each row's letters lie; `matrix` checks the rows and `letters` encodes them.

mod bases;
mod fasta;
mod format;
mod letters;
mod load;
mod matrix;
mod newick;
mod nexus;
mod phylip;
mod scanner;
mod source;
mod species;

use segre_runtime::Result;

pub use format::Format;
pub use load::{Contents, load};
pub use matrix::Alignment;
pub use newick::Nodes;
pub use source::Source;
pub use species::SpeciesMap;

pub fn read_alignment(source: &Source) -> Result<(Alignment, Format)> {
    const WANTED: &str = "give an alignment in FASTA, PHYLIP or NEXUS format";
    let (format, text) = Format::recognise(source)?;
    let alignment = match format {
        Format::Fasta => fasta::read(source, text),
        Format::Phylip => phylip::read(source, text),
        Format::Nexus => nexus::read_alignment(source, text),
        Format::Clustal | Format::Stockholm | Format::Vcf => {
            let name = format.name();
            Err(source.error(format!("{name} files are not supported yet; {WANTED}")))
        }
        _ => Err(format.unwanted(source, text, WANTED)),
    };
    Ok((alignment?, format))
}

/// The first tree of a Newick or NEXUS text.
pub fn read_tree(source: &Source) -> Result<Nodes> {
    let (format, text) = Format::recognise(source)?;
    match format {
        Format::Newick => newick::read(source, text, Ok),
        Format::Nexus => nexus::read_tree(source, text),
        _ => Err(format.unwanted(source, text, "give a tree in Newick or NEXUS format")),
    }
}

/// The first tree of a text known to be Newick, which may be a single leaf.
pub fn read_newick(source: &Source) -> Result<Nodes> {
    newick::read(source, source.text(), Ok)
}

/// `samples` are what taxon numbers refer to in a NEXUS file that lists no taxa itself.
pub fn read_species(source: &Source, samples: &[String]) -> Result<SpeciesMap> {
    let (format, text) = Format::recognise(source)?;
    match format {
        Format::Nexus => nexus::read_species(source, text, samples),
        // A table of numbered samples and species begins as PHYLIP does.
        Format::Unknown | Format::Phylip => species::read_table(source),
        _ => {
            let wanted = "give a table of samples and species, or a NEXUS taxpartition";
            Err(format.unwanted(source, text, wanted))
        }
    }
}
