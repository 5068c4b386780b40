//! Asks whether the values that a failure needs get through the backend at all.

use opgauge_onnx::Tensor;
use opgauge_onnx::proto::{NodeProto, ValueInfoProto};
use opgauge_results::{Placement, Status};

use super::misses::Misses;
use super::sample::Sample;
use super::{Failure, Lab};

const MOST_VALUES: usize = 32;
const OPSET: i64 = 13;

/// Whether a node that only copies loses what `failing` has and `cured` lacks, and nothing else.
/// The failure is then not its own operator's.
pub(super) fn loses_values(lab: &Lab, failure: &Failure, failing: &Sample, cured: &Sample) -> bool {
    let Some(values) = differences(failing, cured) else { return false };
    let needed = values.len() / 2;
    let Some((check, checked)) = lab.run(&copying(failing, values)) else { return false };
    let on_cpu = |placement| placement == Placement::Cpu;
    let is_alike = checked.result.status == Status::Wrong
        && on_cpu(checked.result.placement) == on_cpu(failure.result.placement);
    checked.outcome.answer(0).filter(|_| is_alike).is_some_and(|got| {
        let misses = Misses::of(&check, 0, got);
        !misses.is_misshapen && misses.missed().all(|point| point.offset < needed)
    })
}

/// The values that were replaced in one operand, and then the values that replaced them.
fn differences(failing: &Sample, cured: &Sample) -> Option<Tensor> {
    failing.operands().find_map(|(name, old)| {
        let new = cured.operand(name).filter(|new| new.len() == old.len() && *new != old)?;
        let changed = (0..old.len()).filter(|&at| old.bits(at) != new.bits(at));
        let changed: Vec<_> = changed.take(MOST_VALUES).collect();
        let bits = [&old, &new].into_iter().flat_map(|it| changed.iter().map(|&at| it.bits(at)));
        Tensor::from_bits(old.dtype(), vec![1, 2, changed.len()], bits).ok()
    })
}

fn copying(like: &Sample, values: Tensor) -> Sample {
    let mut sample = like.clone();
    sample.model.opset_import.iter_mut().for_each(|import| {
        if import.domain.is_empty() {
            import.version = OPSET;
        }
    });
    let graph = &mut sample.model.graph;
    graph.node = vec![NodeProto::new("Flatten", ["x"], ["y"])];
    graph.input = vec![ValueInfoProto::new("x", values.dtype(), values.shape())];
    (graph.output, graph.initializer) = (vec![ValueInfoProto::untyped("y")], Vec::new());
    sample.inputs = vec![("x".to_owned(), values)];
    sample
}
