// The axes of a chart. A scale has `at(value)`, from 0 to 1, and `ticks(most)`, a list of
// `{ value, label }`.

function tickAt(value) {
  return { value, label: figure(value) };
}

function steps(from, to, step) {
  return Array.from({ length: Math.max(0, Math.floor((to - from) / step + 1e-9) + 1) }, (_, i) => {
    return from + i * step;
  });
}

/** The least of 1, 2, 5, 10, 20… times a power of ten that is at least `rough`. */
function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return [1, 2, 5, 10].find((multiple) => multiple * power >= rough) * power;
}

function linearScale(from, to) {
  if (!(from < to)) {
    const margin = Math.abs(from) / 2 || 1;
    [from, to] = [from - margin, from + margin];
  }
  // Halved, so that the span of all the finite numbers is finite too.
  const half = to / 2 - from / 2;
  return {
    at: (value) => Math.min(1, Math.max(0, (value / 2 - from / 2) / half)),
    ticks(most) {
      const step = roundStep((half / most) * 2);
      const values = steps(Math.ceil(from / step), Math.floor(to / step), 1).map((i) => i * step);
      const distinct = new Set(values.map((value) => figure(value))).size === values.length;
      const exactly = (value) => ({ value, label: String(Number(value.toPrecision(12))) });
      return values.map(distinct ? tickAt : exactly);
    },
  };
}

/** Exponents from `low` to `high` that are multiples of a round step, at most `most` of them. */
function decades(low, high, most) {
  const rough = (high - low || 1) / Math.max(1, most);
  const step = rough < 5 ? Math.ceil(rough) : roundStep(rough);
  return steps(Math.ceil(low / step) * step, high, step);
}

/** A logarithmic scale that covers `values`, with a lane of its own for zero and for infinity. */
function logScale(values) {
  const logs = values.filter((value) => value > 0 && value < Infinity).map(Math.log10);
  const low = Math.floor(logs.reduce((a, b) => Math.min(a, b), logs[0] ?? 0));
  const high = Math.ceil(logs.reduce((a, b) => Math.max(a, b), low + 1));
  const [hasZero, hasInfinity] = [values.includes(0), values.includes(Infinity)];
  const [start, end] = [hasZero ? 0.14 : 0, hasInfinity ? 0.88 : 1];
  return {
    at(value) {
      if (value <= 0) return hasZero ? 0.04 : 0;
      if (value === Infinity) return 1;
      return start + ((end - start) * (Math.log10(value) - low)) / (high - low);
    },
    ticks: (most) =>
      [
        hasZero ? [0] : [],
        decades(low, high, most).map((e) => 10 ** e),
        hasInfinity ? [Infinity] : [],
      ]
        .flat()
        .map(tickAt),
  };
}

/** Magnitudes on a logarithmic scale from `least` outwards, with negative values mirrored. */
function signedLogScale(least, mostNegative, mostPositive) {
  const floor = Math.log10(least);
  const reach = (value) => Math.max(0, Math.log10(Math.abs(value)) - floor);
  const [left, right] = [reach(mostNegative), reach(mostPositive)];
  const span = left + right || 1;
  return {
    at: (value) => (left + Math.sign(value) * reach(value)) / span,
    ticks(most) {
      const clear = left > 0 ? (0.8 * span) / most : 0;
      const exponents = decades(floor, floor + span, most).filter((e) => e - floor >= clear);
      const side = (limit, sign) =>
        exponents.filter((e) => e - floor <= limit).map((e) => tickAt(sign * 10 ** e));
      return [...side(left, -1), ...(left > 0 ? [tickAt(0)] : []), ...side(right, 1)];
    },
  };
}

/** One slot for each label. Its values are the labels' positions. */
function slotScale(labels) {
  return {
    at: (position) => (position + 0.5) / labels.length,
    ticks(most) {
      const every = Math.ceil(labels.length / most);
      return labels.map((label, value) => ({ value, label })).filter((_, i) => i % every === 0);
    },
  };
}

/** A linear scale that covers `values`, with a lane of its own for each infinity among them. */
function lanedScale(values) {
  const finite = values.filter(Number.isFinite);
  const inner = linearScale(Math.min(0, ...finite), Math.max(1, ...finite));
  const [hasLeast, hasMost] = [-Infinity, Infinity].map((value) => values.includes(value));
  const [start, end] = [hasLeast ? 0.14 : 0, hasMost ? 0.86 : 1];
  const lanes = [hasLeast && -Infinity, hasMost && Infinity].filter(Boolean).map(tickAt);
  return {
    at: (value) =>
      Number.isFinite(value) ? start + (end - start) * inner.at(value) : +(value > 0),
    ticks: (most) => [...inner.ticks(most - lanes.length), ...lanes],
  };
}
