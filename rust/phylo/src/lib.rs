//! Alignments, site patterns, quartets and their assembly.

mod alphabet;
pub mod patterns;

pub use alphabet::{Alphabet, GAP, MISSING};
