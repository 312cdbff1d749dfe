//! Tree topologies, their moves, and distance trees.

mod joining;
pub mod markov;
mod preorder;
mod topology;

pub use joining::neighbour_joining;
pub use preorder::Preorder;
pub use topology::Topology;
