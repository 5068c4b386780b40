//! The reference against values worked out elsewhere: by hand, or with mpmath.

mod bounds;
mod containers;
mod contrib;
mod control;
mod conversions;
mod elementwise;
mod graph;
mod interpreter;
mod kernels;
mod movement;
mod reductions;
mod sequences;
mod spatial;
mod text;
mod true_values;
