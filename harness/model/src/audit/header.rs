//! The causes that belong to no node: the imports, the opset and the IR version, and symbolic sizes.

use opgauge_onnx::proto::ModelProto;
use opgauge_onnx::signature::MIN_OPSET;
use opgauge_results::audit::Finding;

use super::{Cause, Found};
use crate::blame::narrow::harmless;
use crate::fix::opset::set_opset;
use crate::piece::dependencies;
use crate::{Error, Lab, Piece};

/// The model with only the imports that it uses, that of the default domain first.
pub(crate) fn with_tidy_imports(model: &ModelProto) -> ModelProto {
    let mut tidy =
        ModelProto { opset_import: dependencies(model, &model.graph.node).1, ..model.clone() };
    tidy.opset_import.sort_by_key(|import| !matches!(&*import.domain, "" | "ai.onnx"));
    tidy
}

pub(super) fn imports(model: &ModelProto, finding: &Finding) -> Found {
    let used = with_tidy_imports(model).opset_import;
    let unused = model.opset_import.iter().filter(|import| !used.contains(import));
    let unused: Vec<_> = unused.map(|import| import.domain.as_str()).collect();
    let first = model.opset_import.first().map_or("", |import| &import.domain);
    let message = match &unused[..] {
        _ if !matches!(first, "" | "ai.onnx") => {
            format!("the order of the opset imports: `{first}` comes before the default domain")
        }
        unused => format!("it imports domains that it does not use: {}", unused.join(", ")),
    };
    Found::of_the_model(Cause::Imports, finding, message)
}

/// What the backend refuses in a model of one Relu that has this one's imports and IR version.
pub(super) fn refused(piece: &Piece, lab: Lab) -> Result<Option<Found>, Error> {
    let try_model = |model: ModelProto| {
        let result = lab.try_piece(&Piece { model, inputs: harmless(piece).inputs })?.result;
        Ok::<_, Error>(result.status.is_deviation().then(|| Finding::from(result)))
    };
    let mut small = harmless(piece).model;
    let (Some(opset), Some(finding)) = (small.opset(), try_model(small.clone())?) else {
        return Ok(None);
    };
    let needed = with_tidy_imports(&piece.model).opset_import;
    let tidy = ModelProto { opset_import: needed.clone(), ..small.clone() };
    if needed != small.opset_import && try_model(tidy)?.is_none() {
        return Ok(Some(imports(&piece.model, &finding)));
    }
    small = with_tidy_imports(&small);
    let takes = |opset: i64| {
        let mut model = small.clone();
        set_opset(&mut model, opset);
        Ok::<_, Error>(try_model(model)?.is_none())
    };
    let vendor = finding.message.clone().unwrap_or_default();
    if takes(opset)? {
        let message = format!("its IR version is {}: {vendor}", piece.model.ir_version);
        let is_the_cause = try_model(small.clone())?.is_some();
        return Ok(
            is_the_cause.then(|| Found::of_the_model(Cause::Opset(opset), &finding, message))
        );
    }
    // Nearly every toolchain takes opset 11 or 13. From there, the nearest to the model's own is found.
    let mut good = None;
    for usual in [11, 13, MIN_OPSET + 2].into_iter().filter(|&usual| usual != opset) {
        if takes(usual)? {
            good = Some(usual);
            break;
        }
    }
    let (Some(mut good), mut bad) = (good, opset) else { return Ok(None) };
    while good.abs_diff(bad) > 1 {
        let middle = good.midpoint(bad);
        *(if takes(middle)? { &mut good } else { &mut bad }) = middle;
    }
    let message = format!(
        "it is at opset {opset}, and the nearest that the backend takes is {good}: {vendor}"
    );
    Ok(Some(Found::of_the_model(Cause::Opset(good), &finding, message)))
}

/// Names the inputs whose sizes are open, with the flags that fix them.
pub(super) fn sizes(piece: &Piece, finding: &Finding) -> Found {
    let (mut symbols, mut flags) = (Vec::<&str>::new(), Vec::new());
    for input in &piece.model.graph.input {
        let Some((_, data)) = piece.inputs.iter().find(|given| given.0 == input.name) else {
            continue;
        };
        let open = input.dims().unwrap_or_default().iter().filter(|dim| dim.size().is_none());
        let names: Vec<_> = open
            .map(|dim| dim.dim_param.as_deref().filter(|it| !matches!(*it, "" | "?")))
            .collect();
        if input.dims().is_none()
            || names.iter().any(|name| name.is_none_or(|name| !symbols.contains(&name)))
        {
            let sizes: Vec<_> = data.shape().iter().map(usize::to_string).collect();
            let flag = opgauge_results::shell_word(&format!("{}={}", input.name, sizes.join("x")))
                .to_string();
            flags.push(format!("--shape {flag}"));
        }
        for name in names.into_iter().flatten() {
            symbols.extend((!symbols.contains(&name)).then_some(name));
        }
    }
    let symbols =
        if symbols.is_empty() { String::new() } else { format!(" ({})", symbols.join(", ")) };
    let message = format!(
        "its inputs have symbolic sizes{symbols}. Give `model fix` the sizes that you ship with, such as {}",
        flags.join(" ")
    );
    Found::of_the_model(Cause::Sizes, finding, message)
}
