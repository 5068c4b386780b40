//! Draws the parameters that depend on an operand's shape. They are known by their names, which
//! operators share. Any other parameter takes its values from the operator's cases.

use opgauge_onnx::{DType, Tensor};

use super::data;
use super::prng::Prng;
use super::site::Site;

/// Those that a change of shape can make invalid, in the order in which to draw them.
const SHAPED: &[&str] = &[
    "axis",
    "axes",
    "perm",
    "shape",
    "starts",
    "repeats",
    "split",
    "indices",
    "k",
    "kernel_shape",
    "strides",
    "dilations",
    "pads",
    "scales",
    "sizes",
];

const FLAGS: &[&str] = &[
    "allowzero",
    "ceil_mode",
    "count_include_pad",
    "exclusive",
    "keepdims",
    "largest",
    "noop_with_empty_axes",
    "reverse",
    "select_last_index",
    "transA",
    "transB",
    "upper",
];

/// The types that models are mostly in, by how often to use them.
pub(super) const TYPES: &[(usize, DType)] = &[
    (10, DType::F32),
    (10, DType::F16),
    (12, DType::F64),
    (8, DType::I32),
    (8, DType::I64),
    (3, DType::U8),
    (3, DType::I8),
    (3, DType::Bool),
    (1, DType::BF16),
    (1, DType::I16),
    (1, DType::U16),
    (1, DType::U32),
    (1, DType::U64),
];

/// Draws one of the node's shape-dependent parameters again, or `all` of them.
pub(super) fn redraw_misfits(site: &mut Site, prng: &mut Prng, all: bool) {
    let is_used = |name: &&str| site.is_given(name) || (*name == "axis" && site.takes(name));
    let mut names: Vec<_> = SHAPED.iter().copied().filter(is_used).collect();
    if !all {
        names = prng.pick(names).into_iter().collect();
    }
    for name in names {
        draw(site, prng, name);
    }
}

/// Draws all the parameters that there is a rule for, each with this chance.
pub(super) fn redraw(site: &mut Site, prng: &mut Prng, percent: usize) {
    for name in SHAPED.iter().chain(FLAGS).chain(&["to"]) {
        if site.takes(name) && prng.chance(percent) {
            draw(site, prng, name);
        }
    }
}

/// Gives a parameter a new value that suits the first operand. `None` if there is no rule for it.
pub(super) fn draw(site: &mut Site, prng: &mut Prng, name: &str) -> Option<()> {
    let x = site.shape(0)?;
    let is_windowed = site.takes("kernel_shape") && x.len() > 2;
    match (site.op(), name) {
        (_, flag) if FLAGS.contains(&flag) => site.set_int(name, i64::from(site.int(name)? == 0)),
        ("Slice", "starts" | "ends" | "axes" | "steps") => slice(site, prng, &x),
        ("Reshape", "shape") => reshape(site, prng, &x),
        ("Expand", "shape") => {
            let wider = super::operands::broadcasting(prng, &x);
            site.set_ints(name, wider.into_iter().map(|size| size as i64))
        }
        ("Split", "split" | "num_outputs") => split(site, prng, &x),
        ("Pad", "pads") => pad(site, prng, &x),
        ("Resize" | "Upsample", "scales" | "sizes") => resize(site, prng, &x),
        ("Gather", "indices") => indices(site, prng, &x),
        ("Tile", "repeats") => {
            let repeats = x.iter().map(|_| prng.of([1, 1, 1, 2, 2, 3])).collect::<Vec<_>>();
            site.set_ints(name, repeats)
        }
        ("TopK", "k" | "K") => {
            let k = prng.between(1, x[site.axis()?] as i64);
            site.set_ints("k", [k])
        }
        ("Trilu", "k") => site.set_int(name, prng.between(-2, 2)),
        ("Cast", "to") => site.set_int(name, prng.weighted(TYPES).code().into()),
        ("Gemm" | "LeakyRelu" | "HardSigmoid" | "ThresholdedRelu", "alpha" | "beta") => {
            site.set(name, Tensor::scalar(DType::F32, prng.of([0.0, 0.25, 0.5, 1.0, 2.0, -1.5])))
        }
        (_, "epsilon") => site.set(name, Tensor::scalar(DType::F32, prng.of([1e-5, 1e-3, 0.25]))),
        (op, "axis") => {
            let axis = prng.below(x.len() + usize::from(op == "Flatten"));
            let axis = spelt(site, prng, &[axis], x.len())[0];
            site.set_int(name, axis)
        }
        (op, "axes") if op.starts_with("Reduce") || op.ends_with("queeze") => axes(site, prng, &x),
        (_, "perm") => perm(site, prng, &x),
        (_, "kernel_shape" | "strides" | "dilations" | "pads" | "group") if is_windowed => {
            window(site, prng, name, &x)
        }
        _ => None,
    }
}

/// Axes counted from the front, or in some graphs from the back.
fn spelt(site: &Site, prng: &mut Prng, axes: &[usize], rank: usize) -> Vec<i64> {
    let negative = if site.sketch.opset >= 11 { prng.of([0, 0, 50, 100]) } else { 0 };
    let mut spell = |axis: usize| match axis < rank && prng.chance(negative) {
        true => axis as i64 - rank as i64,
        false => axis as i64,
    };
    axes.iter().map(|&axis| spell(axis)).collect()
}

/// At least one of `among` if there are any, and mostly in order.
fn some(prng: &mut Prng, among: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut chosen = prng.shuffled(among);
    chosen.truncate(*prng.weighted(&[(12, 1), (6, 2), (1, 3), (1, usize::MAX)]));
    if prng.chance(75) {
        chosen.sort_unstable();
    }
    chosen
}

fn axes(site: &mut Site, prng: &mut Prng, x: &[usize]) -> Option<()> {
    let (mut rank, op) = (x.len(), site.op());
    if op != "Unsqueeze" && prng.chance(10) {
        let as_empty = op != "Squeeze" && site.slot("axes").is_some() && prng.chance(50);
        return if as_empty { site.set_ints("axes", []) } else { site.omit("axes") };
    }
    let chosen = match op {
        "Squeeze" => some(prng, (0..rank).filter(|&axis| x[axis] == 1)),
        "Unsqueeze" => {
            let added = prng.of([1, 1, 2]);
            rank += added;
            prng.shuffled(0..rank)[..added].to_vec()
        }
        _ => some(prng, 0..rank),
    };
    let axes = spelt(site, prng, Some(&chosen).filter(|it| !it.is_empty())?, rank);
    site.set_ints("axes", axes)
}

fn perm(site: &mut Site, prng: &mut Prng, x: &[usize]) -> Option<()> {
    let rank = x.len();
    let earlier = site.sketch.nodes().take(site.at).filter_map(|it| it.find_attribute("perm"));
    let earlier = prng.pick(earlier.map(|it| it.ints.clone()).filter(|it| it.len() == rank));
    let mut order: Vec<_> = (0..rank as i64).collect();
    match (prng.below(12), earlier) {
        _ if rank == 0 => return site.omit("perm"),
        // Such a Transpose moves no data, and optimisers write it as a Reshape.
        _ if rank > 1 && x.contains(&1) && prng.chance(35) => {
            let from = prng.pick((0..rank).filter(|&axis| x[axis] == 1))?;
            let unit = order.remove(from);
            order.insert(prng.pick((0..rank).filter(|&to| to != from))?, unit);
        }
        (0, _) => return site.omit("perm"),
        (1..=4, Some(earlier)) => order.sort_by_key(|&axis| earlier[axis as usize]),
        (5, Some(earlier)) => order = earlier,
        (1 | 6, _) => order[1..].rotate_left(usize::from(rank > 1)),
        (2 | 7, _) => order[1..].rotate_right(usize::from(rank > 1)),
        (3 | 8, _) => order.swap(rank - 1, rank.saturating_sub(2)),
        _ => order = prng.shuffled(order),
    }
    site.set_ints("perm", order)
}

fn reshape(site: &mut Site, prng: &mut Prng, x: &[usize]) -> Option<()> {
    let count: usize = x.iter().product();
    let earlier = site.sketch.data_before(site.at);
    let earlier = earlier.iter().filter_map(|name| site.sketch.tensor(name));
    let earlier = earlier.filter(|it| it.len() == count && it.shape() != x).map(Tensor::shape);
    let mut shape = x.to_vec();
    match prng.pick(earlier).filter(|_| prng.chance(30)) {
        Some(earlier) => shape = earlier.to_vec(),
        None => (0..prng.of([1, 1, 2, 3])).for_each(|_| regroup(prng, &mut shape)),
    }
    let has_zero = shape.contains(&0);
    let allow_zero = site.takes("allowzero") && prng.chance(if has_zero { 60 } else { 10 });
    let copies = if allow_zero { 0 } else { prng.of([0, 0, 70]) };
    let spell = |(axis, &size): (usize, &usize)| match x.get(axis) == Some(&size) {
        true if prng.chance(copies) => 0,
        _ => size as i64,
    };
    let mut given: Vec<_> = shape.iter().enumerate().map(spell).collect();
    if let Some(axis) = prng.pick(0..shape.len()).filter(|_| prng.chance(40)) {
        given[shape.iter().position(|&size| size == 0).unwrap_or(axis)] = -1;
    }
    if allow_zero {
        site.set_int("allowzero", 1);
    } else {
        site.omit("allowzero");
    }
    site.set_ints("shape", given)
}

/// One step to another shape with as many elements.
fn regroup(prng: &mut Prng, shape: &mut Vec<usize>) {
    let at = prng.below(shape.len());
    match prng.below(7) {
        _ if shape.contains(&0) && prng.chance(50) => {
            let rank = prng.of([1, 2, 3, 3, 4]);
            *shape = data::shape(prng, rank);
            (0..prng.of([1, 1, 2])).for_each(|_| shape[prng.below(rank)] = 0);
        }
        0 | 1 if at + 1 < shape.len() => shape[at] *= shape.remove(at + 1),
        2 | 3 if at < shape.len() => {
            let factor = prng.pick((2..shape[at]).filter(|&n| shape[at].is_multiple_of(n)));
            shape[at] /= factor.unwrap_or(1);
            shape.insert(at, factor.unwrap_or(1));
        }
        4 if shape.contains(&1) => {
            let unit = prng.pick((0..shape.len()).filter(|&axis| shape[axis] == 1));
            shape.remove(unit.unwrap_or(at));
        }
        5 => *shape = prng.shuffled(shape.iter().copied()),
        _ => shape.insert(prng.below(shape.len() + 1), 1),
    }
}

fn slice(site: &mut Site, prng: &mut Prng, x: &[usize]) -> Option<()> {
    let by_default = prng.chance(15);
    let axes = if by_default { (0..x.len()).collect() } else { some(prng, 0..x.len()) };
    let has_steps = site.takes("steps") && prng.chance(50);
    let (mut starts, mut ends, mut steps) = (Vec::new(), Vec::new(), Vec::new());
    for size in Some(&axes).filter(|it| !it.is_empty())?.iter().map(|&axis| x[axis] as i64) {
        let step = if has_steps { prng.of([1, 1, 1, 2, 2, 3, -1, -1, -2]) } else { 1 };
        let low = if prng.chance(50) { 0 } else { prng.between(0, size - 1) };
        let high = match prng.below(30) {
            0 => low,
            1..15 => size,
            _ => prng.between(low + 1, size),
        };
        let (start, end) = if step > 0 { (low, high) } else { (high - 1, low - 1) };
        starts.push(if start < size && prng.chance(25) { start - size } else { start });
        ends.push(match end {
            -1 => prng.of([-size - 1, i64::MIN, -i64::MAX, i32::MIN.into()]),
            _ if end >= size => {
                prng.of([size, size, size + 3, i64::MAX, i64::MAX, i32::MAX.into()])
            }
            _ if prng.chance(30) => end - size,
            _ => end,
        });
        steps.push(step);
    }
    site.set_ints("starts", starts);
    site.set_ints("ends", ends);
    let axes = spelt(site, prng, &axes, x.len());
    if by_default {
        site.omit("axes")
    } else {
        site.set_ints("axes", axes)
    };
    if has_steps { site.set_ints("steps", steps) } else { site.omit("steps").or(Some(())) }
}

fn split(site: &mut Site, prng: &mut Prng, x: &[usize]) -> Option<()> {
    let (size, parts) = (x[site.axis()?] as i64, site.node().output.len() as i64);
    site.omit("num_outputs");
    if size >= parts && size % parts == 0 && prng.chance(40) {
        site.set_int("num_outputs", parts);
        return site.omit("split");
    }
    let least = i64::from(size >= parts && prng.chance(95));
    let mut sizes = vec![least; parts as usize];
    (0..size - least * parts).for_each(|_| sizes[prng.below(parts as usize)] += 1);
    site.set_ints("split", sizes)
}

fn pad(site: &mut Site, prng: &mut Prng, x: &[usize]) -> Option<()> {
    let first = if x.len() > 2 && prng.chance(65) { 2 } else { 0 };
    let mut axes: Vec<_> = (0..x.len()).collect();
    site.omit("axes");
    if site.takes("axes") && prng.chance(25) {
        axes = some(prng, first..x.len());
        let given = spelt(site, prng, &axes, x.len());
        site.set_ints("axes", given);
    }
    let crops = prng.chance(12);
    let mut side = |&axis: &usize| match axis {
        _ if axis < first => 0,
        _ if crops && x[axis] > 2 && prng.chance(50) => -1,
        _ => prng.of([0, 0, 1, 1, 2]),
    };
    let pads: Vec<_> = axes.iter().chain(&axes).map(&mut side).collect();
    site.set_ints("pads", pads)
}

fn resize(site: &mut Site, prng: &mut Prng, x: &[usize]) -> Option<()> {
    let first = if prng.chance(85) { x.len().saturating_sub(2) } else { 0 };
    let least = if site.op() == "Upsample" { 1.0 } else { 0.5 };
    let mut scale =
        |axis| if axis < first { 1.0 } else { prng.of([least, 1.0, 1.5, 2.0, 2.0, 3.0]) };
    let scales: Vec<f64> = (0..x.len()).map(&mut scale).collect();
    site.omit("axes");
    if !site.is_given("sizes") {
        return site.set("scales", Tensor::vector(DType::F32, scales));
    }
    site.set_ints("sizes", x.iter().zip(scales).map(|(&n, by)| (n as f64 * by).ceil() as i64))
}

fn indices(site: &mut Site, prng: &mut Prng, x: &[usize]) -> Option<()> {
    let size = Some(x[site.axis()?] as i64).filter(|&size| size > 0)?;
    let low = if site.sketch.opset >= 11 && prng.chance(30) { -size } else { 0 };
    let dtype = prng.of([DType::I64, DType::I64, DType::I32]);
    let start = prng.between(low, size - 1);
    let tensor = match prng.below(8) {
        0..3 => Tensor::scalar(dtype, start),
        3 => Tensor::vector(dtype, [start]),
        4 => Tensor::vector(dtype, start..=prng.between(start, size - 1)),
        5 => Tensor::vector(dtype, prng.shuffled(0..size)),
        rank => {
            let shape = data::shape(prng, rank - 5);
            data::between(prng, dtype, &shape, (low as f64, size as f64 - 1.0))?
        }
    };
    site.set("indices", tensor)
}

fn window(site: &mut Site, prng: &mut Prng, name: &str, x: &[usize]) -> Option<()> {
    let image = &x[2..];
    let mut each = |choices: [i64; 5]| -> Vec<_> {
        let (common, same) = (prng.of(choices), prng.chance(50));
        image.iter().map(|_| if same { common } else { prng.of(choices) }).collect()
    };
    match name {
        "group" => {
            let group = prng.pick((1..=x[1]).filter(|&n| x[1].is_multiple_of(n)))?;
            site.set_int(name, group as i64)
        }
        "kernel_shape" => {
            let sizes = each([1, 2, 3, 3, i64::MAX]).into_iter().zip(image);
            site.set_ints(name, sizes.map(|(size, &most)| size.min(most.clamp(1, 7) as i64)))
        }
        "strides" => site.set_ints(name, each([1, 1, 2, 2, 3])),
        "dilations" => site.set_ints(name, each([1, 1, 1, 2, 2])),
        _ => {
            let (before, after) = (each([0, 0, 1, 1, 2]), each([0, 0, 1, 1, 2]));
            let after = if prng.chance(50) { before.clone() } else { after };
            let kernel = site.ints("kernel_shape").filter(|_| site.op().ends_with("Pool"));
            let most = kernel.into_iter().flat_map(|it| it.repeat(2)).chain(std::iter::repeat(3));
            site.omit("auto_pad");
            let pads = before.into_iter().chain(after).zip(most);
            site.set_ints(name, pads.map(|(pad, kernel)| pad.min(kernel - 1)))
        }
    }
}
