//! Alignments, site patterns, quartets and their assembly.

mod alphabet;

pub use alphabet::{Alphabet, GAP, MISSING};
