// The support matrix: operators and opsets down, and each backend's types across.

function supportView() {
  const shown = shownBackends();
  const lines = supportLines(shown);
  const remark = state.status
    ? "Only the cells that have such a result are shown, each with its share of them."
    : "Each cell has the worst status of its cases. A problem is solid where they all have it and pale where only some do. An empty cell was not tested.";
  return [
    heading("Support matrix", remark),
    filterBar(["backend", "status", "op", "dtype", "opset"], supportKey()),
    paged(lines, "row", 120, (page) => supportTable(page, shown)),
  ];
}

function inPartGlyph() {
  return h("span.glyph", { "aria-hidden": "true" }, "◐");
}

function supportKey() {
  const inPart = h("span.badge.unsupported", inPartGlyph(), "unsupported in part");
  return h("p.key", occurring.map(badge), occurring.includes("unsupported") && inPart);
}

/** A cell's worst status among those that the filter wants, and its share unless that is all. */
function cellVerdict(tally) {
  const rank = tally.findIndex((count, at) => count > 0 && statusMatches(index.statuses[at]));
  if (rank < 0) return null;
  const status = index.statuses[rank];
  const isSilent = (one) => ["inconclusive", "skipped"].includes(one);
  const counts = tally.filter((_, at) => isSilent(status) || !isSilent(index.statuses[at]));
  const total = counts.reduce((a, b) => a + b);
  return { status, share: tally[rank] < total && [tally[rank], total] };
}

/** `{ subject, opset, cells }`, where `cells` maps a backend and then a type to its verdict. */
function supportLines(shown) {
  const wanted = matchingSubjects();
  const lines = new Map();
  for (const [backend, subject, opset, dtype, tally] of index.support) {
    const isShown = wanted[subject] && shown.includes(backends[backend]);
    if (!isShown || !typeMatches(dtype) || !opsetMatches(opset)) continue;
    const verdict = cellVerdict(tally);
    const words = [subjects[subject].name, opset, dtypes[dtype], backends[backend].id];
    if (!verdict || (state.q && !searchMatches(words, verdict.status))) continue;
    const key = `${subject} ${opset}`;
    if (!lines.has(key)) lines.set(key, { subject, opset, cells: backends.map(() => new Map()) });
    lines.get(key).cells[backend].set(dtype, verdict);
  }
  return [...lines.values()].sort((a, b) => a.subject - b.subject || a.opset - b.opset);
}

function supportTable(lines, shown) {
  const used = lines.flatMap((line) => line.cells.flatMap((cells) => [...cells.keys()]));
  const types = distinct(used).sort((a, b) => a - b);
  const columns = shown.flatMap((backend) =>
    types.map((dtype, i) => ({ backend, dtype, opens: i === 0 })),
  );
  const inWords = columns.length <= 8 && innerWidth > 700;
  const group = (backend) =>
    h(
      "th.opens",
      { scope: "colgroup", colspan: types.length },
      h("a", { href: hrefWith({ backend: backend.id }) }, backendHead(backend)),
    );
  const typeHead = ({ dtype, opens }) =>
    h(opens ? "th.type.opens" : "th.type", { scope: "col" }, h("span", dtypes[dtype]));
  const row = (line, i) => {
    const { name } = subjects[line.subject];
    const repeats = i > 0 && lines[i - 1].subject === line.subject;
    const link = h("a.step", { href: href({ view: "cases", subject: name }), title: name }, name);
    return h(
      repeats ? "tr.repeats" : "tr",
      rowHead(repeats ? h("span.unseen", name) : link),
      h("td.number.muted", line.opset),
      columns.map((column) => supportCell(line, column, inWords)),
    );
  };
  const corner = [h("th", { rowspan: 2 }, "Operator"), h("th.number", { rowspan: 2 }, "Opset")];
  const head = h("thead", h("tr", corner, shown.map(group)), h("tr", columns.map(typeHead)));
  return h(
    "div.scroll.tall",
    h(inWords ? "table.matrix.words" : "table.matrix", head, h("tbody", lines.map(row))),
  );
}

function supportCell({ subject, opset, cells }, { backend, dtype, opens }, inWords) {
  const kind = opens ? "td.cell.opens" : "td.cell";
  const verdict = cells[backend.at].get(dtype);
  if (!verdict) return h(kind);
  const { status, share } = verdict;
  const { name } = subjects[subject];
  const words = share ? `${status} ${share.join("/")}` : status;
  const label = `${name}, opset ${opset}, ${dtypes[dtype]} on ${backend.id}: ${words}`;
  const target = href({
    view: "cases",
    subject: name,
    opset,
    dtype: dtypes[dtype],
    backend: backend.id,
    status: state.status,
  });
  const mark = share && status === "unsupported" ? inPartGlyph() : glyph(status);
  const link = `a.${status}.${share ? "some" : "all"}`;
  return h(
    kind,
    h(link, { href: target, title: label, "aria-label": label }, mark, inWords && words),
  );
}
