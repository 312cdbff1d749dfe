//! Symmetric tensors, stored as their entries with ascending indices in lexicographic order.

mod action;
mod dense;
mod packing;

pub use action::{contract, transform};
pub use dense::{indices, multiplicities, pack, unpack};
pub use packing::{Packing, advance};
