//! Checks the calls of a model's own functions, with which a small file can stand for a vast graph.

use foldhash::HashMap;

use crate::Error;
use crate::error::malformed;
use crate::limits::{MAX_EXPANDED_NODES, MAX_NESTING};
use crate::proto::{ModelProto, NodeProto};

/// Refuses recursion, and calls that expand to too many nodes. Each function is read once.
pub fn check(model: &ModelProto) -> Result<(), Error> {
    if model.functions.is_empty() {
        return Ok(());
    }
    // Of two functions with one name, the first counts.
    let functions = model.functions.iter().rev();
    let mut bodies = functions
        .map(|it| ([&*it.domain, &it.name, &it.overload], Body::Unread(&it.node)))
        .collect();
    expanded(&model.graph.node, &mut bodies, 0).map(drop)
}

/// A function's body, by its domain, name and overload.
type Bodies<'a> = HashMap<[&'a str; 3], Body<'a>>;

#[derive(Clone, Copy)]
enum Body<'a> {
    Unread(&'a [NodeProto]),
    BeingRead,
    Nodes(usize),
}

/// How many nodes there are once every call among `nodes` is expanded. A call counts as one more.
fn expanded<'a>(
    nodes: &'a [NodeProto],
    bodies: &mut Bodies<'a>,
    depth: usize,
) -> Result<usize, Error> {
    if depth > MAX_NESTING {
        let cause = format!("subgraphs and functions nest beyond the limit of {MAX_NESTING}");
        return Err(Error::NotCovered(cause));
    }
    let mut count = nodes.len();
    for node in nodes {
        for graph in node.subgraphs() {
            count += expanded(&graph.node, bodies, depth + 1)?;
        }
        let name = [&*node.domain, &node.op_type, &node.overload];
        count += match bodies.get(&name).copied() {
            None => 0,
            Some(Body::Nodes(count)) => count,
            Some(Body::BeingRead) => {
                let name = &node.op_type;
                return Err(malformed!(
                    "function `{name}` calls itself, directly or through others"
                ));
            }
            Some(Body::Unread(body)) => {
                bodies.insert(name, Body::BeingRead);
                let count = expanded(body, bodies, depth + 1)?;
                bodies.insert(name, Body::Nodes(count));
                count
            }
        };
        if count > MAX_EXPANDED_NODES {
            return Err(Error::NotCovered(format!(
                "its function calls expand to more than the limit of {MAX_EXPANDED_NODES} nodes"
            )));
        }
    }
    Ok(count)
}
