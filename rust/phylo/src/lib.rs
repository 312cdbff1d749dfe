//! Alignments, site patterns, quartets and their assembly.

mod alphabet;
pub mod assembly;
mod bits;
pub mod comparison;
pub mod distances;
pub mod likelihood;
pub mod patterns;
pub mod quartets;
pub mod search;
pub mod splits;

pub use alphabet::{Alphabet, GAP, MISSING};
