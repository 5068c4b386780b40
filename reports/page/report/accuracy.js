// Backends' accuracy side by side: totals over the chosen rows, then each operator and type.

/** The measure and the statistic that the address asks for. */
function chosenMeasure() {
  const at = Math.max(
    0,
    MEASURES.findIndex((measure) => measure.key === state.measure),
  );
  const statistic = state.of === "median" ? "median" : "worst";
  return { ...MEASURES[at], statistic, pick: (cell) => real(cell[statistic][at]) };
}

function measureMenus() {
  const options = MEASURES.map(({ key, name }, i) => [i === 0 ? "" : key, name]);
  return [
    menu("measure", "Measure", options),
    menu("of", "Of the", [
      ["", "worst case"],
      ["median", "median case"],
    ]),
  ];
}

function matchingComparisons() {
  const wanted = matchingSubjects();
  return comparisons.filter(({ subject, dtype }) => {
    return (
      wanted[subject] && typeMatches(dtype) && searchMatches(subjects[subject].name, dtypes[dtype])
    );
  });
}

function total(rows, part) {
  return rows.reduce((sum, row) => sum + part(row), 0);
}

function accuracyView() {
  const measure = chosenMeasure();
  const matching = matchingComparisons();
  const headings = ["Operator", "Type", ...measuredBackends.map((b) => numberHead(backendHead(b)))];
  const note =
    "Bars compare effective bits. “✕ 2” counts the answers outside their bounds. “3 of 8” marks a figure that covers only some cases, because the others were refused or ran on the CPU. The best figure is bold, among those that cover every case and miss none.";
  const rows = (page) => page.map((row) => comparisonRow(row, measure));
  const answered = matching.filter((row) => row.cases > 0);
  return [
    heading(
      "Accuracy",
      "Errors are measured from the true value, so a correctly rounded result has at most 0.5 ULP. A wrong NaN, infinity or shape is an infinite error.",
    ),
    filterBar(["op", "dtype"], measureMenus()),
    totalsCard(matching, measure),
    paged(answered, "row", 200, (page) => [
      table("comparison", headings, rows(page)),
      h("small", note),
    ]),
  ];
}

function totalsCard(matching, measure) {
  const rows = matching.filter((row) => row.common > 0);
  const present = distinct(rows.map((row) => row.dtype)).sort((a, b) => a - b);
  const usual = present.filter((dtype) => ["f16", "f32"].includes(dtypes[dtype]));
  const chosen = usual.length > 0 ? usual : present.slice(0, 2);
  const ofType = (dtype) => rows.filter((row) => row.dtype === dtype);
  const note =
    "Right and mean bits cover the chosen cases that were measured on every backend. One that was refused or ran on the CPU earns nothing. The last column covers the operators that every backend answered on its device, without those that all got exactly right.";
  const tables = chosen.map((dtype) => totalsTable(dtypes[dtype], ofType(dtype), measure));
  return chosen.length > 0 && card(null, h("div.pair", tables), h("small", note));
}

function totalsTable(dtype, rows, measure) {
  const scored = measuredBackends.filter((backend) => index.totals.scores[backend.at]);
  const cellsOf = (row) => scored.map((backend) => row.cells[backend.at]);
  const shared = rows.filter((row) => cellsOf(row).every((cell) => cell.answered > 0));
  const inexact = shared.filter((row) => cellsOf(row).some((cell) => real(cell.worst[0]) > 0));
  const [common, withBits] = [total(rows, (row) => row.common), total(rows, (row) => row.withBits)];
  const line = (backend) => {
    const own = (part) => total(rows, (row) => row.cells[backend.at][part]);
    const worstFirst = (inexact.length > 0 ? inexact : shared)
      .map((row) => measure.pick(row.cells[backend.at]))
      .filter((value) => value !== null)
      .sort((a, b) => measure.sign * ((a < b) - (a > b)));
    const place = measure.statistic === "median" ? (worstFirst.length - 1) >> 1 : 0;
    const cells = [
      percent(own("right"), common),
      whole(own("missed")),
      whole(own("onCpu")),
      figure(withBits > 0 ? own("totalBits") / withBits : null),
      measure.format(worstFirst[place] ?? null),
    ];
    return h(
      "tr",
      rowHead(backendName(backend)),
      cells.map((cell) => h("td.number", cell)),
    );
  };
  const names = [
    "Right",
    "Missed",
    "On the CPU",
    "Mean bits",
    `${measure.statistic} ${measure.name}`,
  ];
  const capital = (name) => numberHead(name.replace(/^./, (first) => first.toUpperCase()));
  const better = (a, b) => total(rows, (row) => row.cells[b.at].right - row.cells[a.at].right);
  return h(
    "div",
    h("h2", dtype, " ", h("small", counted(common, "case"))),
    table("totals", ["Backend", ...names.map(capital)], scored.toSorted(better).map(line)),
  );
}

function comparisonRow({ subject, dtype, cases: count, cells }, measure) {
  const { name } = subjects[subject];
  const badness = (cell) => measure.sign * measure.pick(cell);
  const rivals = cells.filter((cell) => measure.pick(cell) !== null);
  const sound = rivals.filter((cell) => cell.answered === count && cell.missed === 0);
  const best = distinct(rivals.map(badness)).length > 1 ? Math.min(...sound.map(badness)) : null;
  const target = { view: "cases", subject: name, dtype: dtypes[dtype] };
  const cellOf = (backend) => {
    const cell = cells[backend.at];
    const text = cellText(cell, measure);
    const link = h(
      "a.plain",
      { href: href({ ...target, backend: backend.id }) },
      cellTags(cell, count),
      sound.includes(cell) && badness(cell) === best ? h("b", text) : text,
    );
    return h("td.number", link, cell.answered > 0 && bitsBar(cell, cells));
  };
  const link = h("a.step", { href: href(target), title: name }, name);
  return h("tr", rowHead(link), h("td.muted", dtypes[dtype]), measuredBackends.map(cellOf));
}

function cellText(cell, measure) {
  if (cell.answered > 0) return measure.format(measure.pick(cell));
  return h("span.muted", cell.onCpu > 0 ? "on the CPU" : "no answer");
}

/** What a figure leaves out: the misses, and the cases of the `count` that it does not cover. */
function cellTags({ answered, missed }, count) {
  const title = `${counted(missed, "answer")} outside the bounds`;
  return [
    missed > 0 && h("span.tag.partly.missed", { title }, `✕ ${missed}`),
    answered > 0 && answered < count && h("span.tag.partly", `${answered} of ${count}`),
  ];
}

/** A cell's effective bits as a share of the most in its row. */
function bitsBar(cell, cells) {
  const bits = (one) => Math.max(0, real(one[chosenMeasure().statistic][3]));
  const most = Math.max(...cells.map(bits));
  if (most === 0) return null;
  const bar = h("i");
  bar.style.width = `${most < Infinity ? (100 * bits(cell)) / most : 0}%`;
  return h(
    cell.missed > 0 ? "span.meter.missed" : "span.meter",
    { title: `${figure(bits(cell))} effective bits`, "aria-hidden": "true" },
    bar,
  );
}
