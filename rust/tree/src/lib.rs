//! Tree topologies, their moves, and distance trees.
