//! The manual's example of a case built in code.

use opgauge::{Case, Node, Suite, ndarray::array};

fn main() -> Result<std::process::ExitCode, opgauge::Error> {
    let case = Case::new("classifier", 13)
        .initializer("w", array![[0.5_f32, -1.0], [2.0, 0.25]].try_into()?)
        .node(Node::new("MatMul", ["x", "w"], ["scores"]))
        .node(Node::new("Softmax", ["scores"], ["y"]).int("axis", 1))
        .data_set([("x", array![[1.0_f32, 2.0]].try_into()?)])
        .data_set([("x", array![[3.0_f32, -4.0], [0.0, 90.0]].try_into()?)]);
    Ok(Suite::backend("tract").case(case).run())
}
