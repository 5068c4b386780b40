//! The one check, on answers whose standing under the spec was worked out on paper.

mod alternatives;
mod graph;
mod outcomes;
mod quantized;
mod readings;
