// Writes numbers for people. JSON has no infinity, so the data spells it "inf".

const ABSENT = "–";

function real(value) {
  return typeof value === "string" ? ({ inf: Infinity, "-inf": -Infinity }[value] ?? NaN) : value;
}

function whole(count) {
  return count.toLocaleString("en-US");
}

function counted(count, noun) {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** A number to a few significant digits. */
function figure(stored, digits = 3) {
  const value = real(stored);
  if (value === null || value === undefined) return ABSENT;
  if (Number.isNaN(value)) return "NaN";
  if (value < 0) return `−${figure(-value, digits)}`;
  if (value === Infinity) return "∞";
  const short = Number(value.toPrecision(digits));
  if (short === 0 || (short >= 1e-3 && short < 1e6)) {
    return short.toLocaleString("en-US", { maximumSignificantDigits: digits });
  }
  return short.toExponential().replace("e+", "e").replace("-", "−");
}

/** A cosine, given its distance from 1, with two digits after the nines. A NaN leaves none. */
function cosine(gap) {
  if (real(gap) === Infinity) return "none";
  if (typeof gap !== "number") return ABSENT;
  if (gap <= 0) return "1";
  if (gap < 1e-8) return `1 − ${figure(Number(gap.toPrecision(1)))}`;
  return (1 - gap).toFixed(Math.max(3, 1 - Math.floor(Math.log10(gap)))).replace("-", "−");
}

/** Rounded down, so that only the whole reads 100%. */
function percent(part, total) {
  return total === 0 ? ABSENT : `${(Math.floor((1000 * part) / total) / 10).toFixed(1)}%`;
}
