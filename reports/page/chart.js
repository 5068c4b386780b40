// Draws a chart as SVG. It knows nothing of cases or backends, so any page can use it:
//
//   chart({
//     description: "Error over depth",
//     x: { label: "node", scale: linearScale(0, 120) },      // `spacing`: pixels between ticks
//     y: { label: "error (ULP)", scale: logScale(errors) },
//     limit: [{ from: 0, to: 120, y: 4 }],                   // a bound, shaded underneath
//     bars: [{ from: 0, to: 1, y: 3, alarming: false, tip: "…" }],
//     series: [{ look: 0, faint: false, points: [{ x: 0, y: 0.5, alarming: false, tip: "…" }] }],
//     rules: [{ x: 17, label: "first culprit" }],
//   })
//
// Each `look` is a colour and a marker shape. An alarming point is filled; the others are hollow.
// A point with an `href` is a link. Equal marks of different series are drawn side by side.

const MARKERS = [
  "M-1 0a1 1 0 1 0 2 0a1 1 0 1 0-2 0",
  "M-.9-.9H.9V.9H-.9Z",
  "M0-1.2L1.15.85H-1.15Z",
  "M0-1.25L1.25 0L0 1.25L-1.25 0Z",
  "M0 1.2L1.15-.85H-1.15Z",
  "M-.4-1.2H.4V-.4H1.2V.4H.4V1.2H-.4V.4H-1.2V-.4H-.4Z",
  "M1.2 0L-.85 1.15V-1.15Z",
];
const COLOURS = 6;
const MARGIN = { top: 24, right: 16, bottom: 40, left: 54 };

function marker(look, x, y, size, filled, tip) {
  const attributes = {
    class: `marker look-${look % COLOURS}${filled ? " filled" : ""}`,
    d: MARKERS[look % MARKERS.length],
    transform: `translate(${x} ${y}) scale(${size})`,
  };
  return svg("path", attributes, tip && svg("title", {}, tip));
}

/** A series' marker, for a legend or a table. */
function swatch(look) {
  const box = { class: "swatch", viewBox: "-6 -6 12 12", "aria-hidden": "true" };
  return svg("svg", box, marker(look, 0, 0, 4, true));
}

function chart({
  description,
  x,
  y,
  height = 280,
  limit = [],
  bars = [],
  series = [],
  rules = [],
}) {
  const box = fitted((width) => {
    const [left, right] = [MARGIN.left, width - MARGIN.right];
    const [top, bottom] = [MARGIN.top, height - MARGIN.bottom];
    const frame = {
      ...{ left, right, top, bottom },
      x: (value) => Number((left + x.scale.at(value) * (right - left)).toFixed(1)),
      y: (value) => Number((bottom - y.scale.at(value) * (bottom - top)).toFixed(1)),
    };
    const shift = dodging(frame, series);
    const hasLinks = series.some(({ points }) => points.some((point) => point.href));
    return svg(
      "svg",
      {
        class: "chart",
        width,
        height,
        role: hasLinks ? "group" : "img",
        "aria-label": description,
      },
      drawLimit(frame, limit),
      drawAxes(frame, x, y),
      bars.map((bar) => drawBar(frame, bar)),
      rules.map((rule) => drawRule(frame, rule)),
      series.map((one, at) => drawSeries(frame, one, (point) => shift(at, point))),
    );
  });
  box.style.minHeight = `${height}px`;
  return box;
}

function drawAxes(frame, x, y) {
  const { left, right, top, bottom } = frame;
  const text = (at, down, anchor, label, kind = "tick") =>
    svg("text", { class: kind, x: at, y: down, "text-anchor": anchor }, label);
  const across = x.scale.ticks(Math.max(2, Math.floor((right - left) / (x.spacing ?? 64))));
  const up = y.scale.ticks(Math.max(2, Math.floor((bottom - top) / 30)));
  return [
    up.map(({ value, label }) => [
      svg("path", { class: "grid", d: `M${left} ${frame.y(value)}H${right}` }),
      text(left - 8, frame.y(value) + 4, "end", label),
    ]),
    across.map(({ value, label }) => [
      svg("path", { class: "axis", d: `M${frame.x(value)} ${bottom}v4` }),
      text(frame.x(value), bottom + 17, "middle", label),
    ]),
    svg("path", { class: "axis", d: `M${left} ${bottom}H${right}` }),
    text((left + right) / 2, bottom + 35, "middle", x.label, "label"),
    text(0, top - 13, "start", y.label, "label"),
  ];
}

function drawLimit(frame, stretches) {
  if (stretches.length === 0) return null;
  const edges = stretches.map(({ from, to, y }) => [frame.x(from), frame.x(to), frame.y(y)]);
  const joins = (i) => i > 0 && edges[i - 1][1] === edges[i][0];
  const line = edges.map(([from, to, y], i) => `${joins(i) ? "L" : "M"}${from} ${y}H${to}`);
  const area = edges.map(([from, to, y]) => `M${from} ${frame.bottom}V${y}H${to}V${frame.bottom}Z`);
  return [
    svg("path", { class: "allowed", d: area.join("") }),
    svg("path", { class: "limit", d: line.join("") }),
  ];
}

function drawBar(frame, { from, to, y, alarming, tip }) {
  const height = Math.max(2, frame.bottom - frame.y(y));
  const width = Math.max(1, frame.x(to) - frame.x(from) - 2);
  const place = { x: frame.x(from) + 1, y: frame.bottom - height, width, height };
  return svg("rect", { class: alarming ? "bar alarming" : "bar", ...place }, svg("title", {}, tip));
}

function drawRule(frame, { x, label }) {
  const at = frame.x(x);
  const anchor = at > (frame.left + frame.right) / 2 ? "end" : "start";
  const place = { x: at + (anchor === "end" ? -5 : 5), y: frame.top - 2, "text-anchor": anchor };
  return [
    svg("path", { class: "rule", d: `M${at} ${frame.top - 12}V${frame.bottom}` }),
    label && svg("text", { class: "note", ...place }, label),
  ];
}

/** Gives how far sideways a series' point goes, so that it hides no mark of another series. */
function dodging(frame, series) {
  const spot = (point) => `${Math.round(frame.x(point.x))} ${Math.round(frame.y(point.y) / 3)}`;
  const sharers = new Map();
  series.forEach(({ points }, at) => {
    for (const key of points.map(spot)) sharers.set(key, (sharers.get(key) ?? new Set()).add(at));
  });
  const room = (frame.right - frame.left) / Math.max(1, ...series.map((one) => one.points.length));
  return (at, point) => {
    const all = [...sharers.get(spot(point))];
    return (all.indexOf(at) - (all.length - 1) / 2) * Math.max(2.5, Math.min(9, room / all.length));
  };
}

function drawSeries(frame, { look, faint, points }, shift) {
  const line = points.map((point, i) => {
    return `${i === 0 || point.afterGap ? "M" : "L"}${frame.x(point.x)} ${frame.y(point.y)}`;
  });
  const roomy = (frame.right - frame.left) / points.length > 7;
  const size = (point) => (point.alarming ? 3 : 2) * (roomy ? 1.15 : 0.8) * (faint ? 0.85 : 1);
  return svg(
    "g",
    { class: faint ? "series faint" : "series" },
    svg("path", { class: `line look-${look % COLOURS}`, d: line.join("") }),
    points.map((p) => {
      const mark = marker(look, frame.x(p.x) + shift(p), frame.y(p.y), size(p), p.alarming, p.tip);
      return p.href ? svg("a", { href: p.href, "aria-label": p.tip }, mark) : mark;
    }),
  );
}
