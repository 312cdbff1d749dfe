//! Tree topologies, their moves, and distance trees.

pub mod distance;
mod excerpt;
pub mod markov;
mod preorder;
mod topology;
mod wiring;

pub use distance::neighbour_joining;
pub use excerpt::Excerpt;
pub use preorder::Preorder;
pub use topology::Topology;
pub use wiring::{Regraft, Wiring};
