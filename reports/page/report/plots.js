// Turns a result's plot summary (harness/results/src/plot.rs) into its three plots.

const HISTOGRAM_CLASSES = 29;

/** The quantities in a series of levels, with null where there is none. */
function levels(base64 = "") {
  return Array.from(bytesOf(base64), (byte) => {
    if (byte === 0) return null;
    if (byte === 1) return 0;
    if (byte === 255) return Infinity;
    const quarters = byte - 34;
    return 2 ** (quarters >> 2) * (1 + (quarters & 3) / 4);
  });
}

/** The left edge, middle and right edge of a curve's bin. */
function binPlace({ even, octaves }, at, count) {
  if (even) {
    const along = (t) => even.from * (1 - t / count) + even.to * (t / count);
    return [at, at + 0.5, at + 1].map(along);
  }
  const magnitude = (bins) => Math.min(2 ** (octaves.from + bins * octaves.step), Number.MAX_VALUE);
  const outwards = at - octaves.negative;
  if (outwards >= 0) return [0, 0.5, 1].map((part) => magnitude(outwards + part));
  return [0, 0.5, 1].map((part) => -magnitude(-outwards - part));
}

/** The bins of a curve that hold any element. */
function binsOf(curve) {
  const [errors, bounds, missed] = [curve.error, curve.bound, curve.missed].map((one) =>
    levels(one),
  );
  return errors.flatMap((error, at) => {
    if (error === null) return [];
    const [from, x, to] = binPlace(curve.bins, at, errors.length);
    return { at, from, x, to, error, bound: bounds[at], missed: missed[at] ?? 0 };
  });
}

function inputScale(curve, bins) {
  const edges = bins.flatMap(({ from, to }) => [from, to]);
  const [least, most] = [Math.min(...edges), Math.max(...edges)];
  if (curve.bins.even) return linearScale(least, most);
  return signedLogScale(Math.min(...edges.map(Math.abs)), Math.min(0, least), Math.max(0, most));
}

/** Error against input on every backend, with the bound of the chosen one. */
function errorPlot(caseAt, results, chosen) {
  const plotted = backends.flatMap((backend) => {
    const plot = results[backend.at]?.full?.plot;
    return plot ? { backend, plot, bins: plot.curve ? binsOf(plot.curve) : [] } : [];
  });
  const inexact = plotted.filter(({ bins }) => bins.length > 0);
  const main = inexact.find(({ backend }) => backend === chosen) ?? inexact[0];
  if (!main || main.bins.length < 2) return null;
  const { curve } = main.plot;
  const { breakdown } = results[main.backend.at].full;
  const others = inexact.filter((one) => one !== main && one.plot.curve.against === curve.against);
  const drawn = [...others, main];
  const bins = drawn.flatMap((one) => one.bins);
  const heights = [...bins.map((bin) => bin.error), ...main.bins.map((bin) => bin.bound)];
  const against = curve.against === "input" ? "input" : "true value";
  const title = `Error against ${against}`;
  const picture = chart({
    description: title,
    x: { label: against, scale: inputScale(curve, bins) },
    y: { label: "error (ULP)", scale: logScale(heights) },
    height: 300,
    limit: main.bins.map(({ from, to, bound }) => ({ from, to, y: bound })),
    series: drawn.map((one) => errorSeries(one, one.backend !== chosen)),
    rules: breakdown ? breakdownRules(breakdown, main.bins) : [],
  });
  const entry = ({ backend, bins: own }) => {
    const link = {
      href: caseHref(caseAt, backend),
      "aria-current": backend === chosen && "true",
    };
    return h(
      "a",
      link,
      own.length > 0 ? [swatch(backend.at), backend.id] : `${backend.id} is exact`,
    );
  };
  const key = [
    h("span.bound", `bound at the marks of ${main.backend.name}`),
    h("span", "a filled mark is outside its own bound"),
  ];
  const legend = h("figcaption.legend", plotted.map(entry), key);
  return card(title, plotRemarks(main, breakdown, drawn), h("figure", picture, legend));
}

/** What the picture cannot show. */
function plotRemarks({ backend, plot }, breakdown, drawn) {
  const lost = ({ histogram }) => histogram[HISTOGRAM_CLASSES - 1] ?? 0;
  const first = plot.reach && `first misses at |x| = ${figure(plot.reach.missed[0], 5)}`;
  const most = breakdown && `, and at most inputs from |x| = ${figure(breakdown, 5)}`;
  const narrow = drawn.filter((one) => /^(half|bfloat)/.test(one.backend.profile));
  const lines = [
    first && `${backend.id} ${first}${most || ""}.`,
    ...drawn.map(
      (one) =>
        lost(one.plot) > 0 &&
        `${one.backend.id} has a wrong NaN or infinity in ${counted(lost(one.plot), "element")}.`,
    ),
    ...narrow.map(
      ({ backend: { id, profile } }) =>
        `${id} is drawn in ULPs of the 16-bit type of its profile, ${profile}.`,
    ),
  ].filter(Boolean);
  return lines.length > 0 && h("small.remarks", lines.join(" "));
}

function errorSeries({ backend, bins }, faint) {
  const points = bins.map(({ at, from, x, to, error, bound, missed }, i) => {
    const misses = missed > 0 ? `; up to ${Math.ceil(100 * missed)}% of these missed` : "";
    const tip = `${backend.id}, ${figure(from)} to ${figure(to)}: about ${figure(error)} ULP, bound ${figure(bound)}${misses}`;
    return { x, y: error, alarming: missed > 0, afterGap: i > 0 && bins[i - 1].at !== at - 1, tip };
  });
  return { look: backend.at, faint, points };
}

/** Marks the magnitude from which on most inputs miss, on each side that reaches it. */
function breakdownRules(magnitude, bins) {
  const sides = [magnitude, -magnitude].filter((x) => bins.some((bin) => bin.x / x > 1));
  const label = `most inputs miss from |x| = ${figure(magnitude, 5)}`;
  return sides.map((x, i) => ({ x, label: i === 0 && label }));
}

function classLabel(at) {
  if (at === HISTOGRAM_CLASSES - 1) return "∞";
  if (at === HISTOGRAM_CLASSES - 2) return "more";
  const edge = 2 ** (at - 2);
  return (
    ["0", "½"][at] ??
    (edge < 2 ** 10 ? `${edge}` : edge < 2 ** 20 ? `${edge >> 10}K` : `${edge >> 20}M`)
  );
}

function histogram(counts) {
  const labels = Array.from({ length: Math.max(6, counts.length) }, (_, at) => classLabel(at));
  const bars = counts.flatMap((count, at) => {
    const tip = `up to ${labels[at]} ULP: ${counted(count, "element")}`;
    return count > 0 ? { from: at - 0.5, to: at + 0.5, y: count, tip } : [];
  });
  const picture = chart({
    description: "Error histogram",
    x: { label: "error, up to (ULP)", scale: slotScale(labels), spacing: 34 },
    y: { label: "elements", scale: logScale([1, ...bars.map((bar) => bar.y)]) },
    height: 190,
    bars,
  });
  return card("Error histogram", picture);
}

function heatClass(ratio) {
  if (ratio === null) return "open";
  if (ratio > 1) return ratio > 16 ? "far" : "near";
  return ratio === 0 ? "exact" : ratio > 0.25 ? "warm" : "cool";
}

const HEAT_KEY = {
  exact: "exact",
  cool: "to ¼ of the bound",
  warm: "to the bound",
  near: "miss",
  far: "miss by over 16×",
  open: "not judged",
};

/** Error as a multiple of the bound, by position in the output. */
function heatMap({ shape, columns, cells }, span) {
  const ratios = levels(cells);
  const rows = Math.ceil(ratios.length / columns);
  const length = shape.at(-1) ?? 1;
  const height = shape.slice(0, -1).reduce((a, b) => a * b, 1);
  const covered = (at, of, total) => {
    const [first, last] = [Math.ceil((at * total) / of), Math.ceil(((at + 1) * total) / of) - 1];
    return first === last ? `${first}` : `${first} to ${last}`;
  };
  const picture = fitted((room) => {
    const across = Math.min(40, room / columns);
    const down = Math.min(rows === 1 ? 40 : across, 160 / rows);
    const cell = (ratio, at) => {
      const [row, column] = [Math.floor(at / columns), at % columns];
      const [x, y] = [column * across, row * down];
      const where = `${rows > 1 ? `row ${covered(row, rows, height)}, ` : ""}position ${covered(column, columns, length)}`;
      const tip = svg("title", {}, `${where}: ${figure(ratio)} × the bound`);
      const arm = Math.min(4, across / 3, down / 3);
      const cross = `M${x + across / 2 - arm} ${y + down / 2 - arm}l${2 * arm} ${2 * arm}m0 ${-2 * arm}l${-2 * arm} ${2 * arm}`;
      // In a strip a miss stands taller, which shows even where its cross would not fit.
      const inset = rows === 1 && !(ratio > 1) ? down / 4 : 0;
      const place = { x, y: y + inset, width: across, height: down - 2 * inset };
      return [
        svg("rect", { class: heatClass(ratio), ...place }, tip),
        ratio > 1 && (rows > 1 || across > 7) && svg("path", { class: "cross", d: cross }),
      ];
    };
    const [width, bottom] = [across * columns, down * rows + 14];
    const tick = (x, anchor, text) => svg("text", { x, y: bottom, "text-anchor": anchor }, text);
    const frame = {
      class: "chart heat",
      width,
      height: bottom + 4,
      role: "img",
      "aria-label": span ?? "No miss",
    };
    return svg(
      "svg",
      frame,
      ratios.map(cell),
      tick(0, "start", "0"),
      length > 1 && tick(width, "end", whole(length - 1)),
    );
  });
  const present = new Set(ratios.map(heatClass));
  const key = Object.entries(HEAT_KEY).filter(([kind]) => present.has(kind));
  const remark = dotted([
    `Output [${shape.join(", ")}]${rows > 1 ? ", last axis across" : ""}`,
    span && `misses ${span}`,
  ]);
  return card(
    "Error by position",
    h("small", remark),
    h(
      "figure",
      picture,
      h(
        "figcaption.legend.heat",
        key.map(([kind, text]) => h("span", h(`i.${kind}`), text)),
      ),
    ),
  );
}
