//! Alignments, site patterns, quartets and their assembly.

mod alphabet;
mod bits;
pub mod patterns;
pub mod quartets;

pub use alphabet::{Alphabet, GAP, MISSING};
