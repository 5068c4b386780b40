// What changed between the versions, or the dates, of one backend: findings, cases and accuracy.

const TRENDS_DRAWN = 6;
const TRENDS_LISTED = 50;
const CHANGES_LISTED = 50;

function versionsView() {
  return [
    heading("Versions", "Each backend that was measured more than once, oldest first."),
    filterBar(["op", "dtype"], measureMenus()),
    index.histories.map(({ backends: places, steps }) => {
      const family = places.map((at) => backends[at]);
      const cards = steps.map((step, i) => stepCard(step, family[i], family[i + 1]));
      return [historyCard(family), cards.reverse()];
    }),
  ];
}

/** The findings and the cases that differ from one version to the next. */
function stepCard({ changes, findings: findingChanges }, before, after) {
  const wanted = matchingSubjects();
  const isChosen = (at) => wanted[cases.subject[at]] && typeMatches(cases.dtype[at]);
  const changed = changes.filter(([kind, at]) => {
    const statuses = [before, after].map((backend) => statusOf(at, backend));
    return isChosen(at) && searchMatches(cases.id[at], kind, statuses);
  });
  const chosen = findingChanges
    .map(([change, at]) => ({ change, finding: findings[at] }))
    .filter(({ finding }) => finding.cases.some(isChosen) && searchMatches(findingText(finding)));
  const tally = (kinds, all) =>
    kinds.map((kind) => `${whole(all.filter((one) => one === kind).length)} ${kind}`).join(", ");
  const [kinds, findingKinds] = [changed.map(([kind]) => kind), chosen.map(({ change }) => change)];
  const news = chosen.filter(({ change }) => change !== "unchanged");
  const item = ({ change, finding }) =>
    h(
      "li",
      h("div", glyph(change === "fixed" ? "pass" : finding.status)),
      h("div", h("a.step", { href: findingHref(finding) }, finding.title)),
      h("small", `${change} · ${finding.id}`),
    );
  const row = ([kind, at]) =>
    h(
      "tr",
      rowHead(h("a.step", { href: caseHref(at, after) }, breakable(cases.id[at]))),
      h("td", kind),
      [before, after].map((backend) => resultCell(at, backend)),
    );
  const headings = ["Case", "Change", before.id, after.id];
  const summary = `${counted(changed.length, "case")} changed`;
  return [
    card(
      `${before.id} → ${after.id}`,
      h(
        "p.changed",
        changed.length > 0 ? `${summary}: ${tally(distinct(kinds), kinds)}.` : `${summary}.`,
      ),
      h("p", `Findings: ${tally(["new", "fixed", "unchanged"], findingKinds)}.`),
      news.length > 0 && h("ul.findings", news.map(item)),
    ),
    changed.length > 0 &&
      paged(changed, "changed case", CHANGES_LISTED, (page) =>
        table("cases", headings, page.map(row)),
      ),
  ];
}

function releaseLabels(family) {
  const versions = family.map((backend) => backend.version ?? "");
  if (distinct(versions).length === family.length) return versions;
  return family.map((backend, i) =>
    `${versions[i]} ${backend.origin?.date?.slice(0, 10) ?? ""}`.trim(),
  );
}

function historyCard(family) {
  const measure = chosenMeasure();
  const labels = releaseLabels(family);
  const matching = matchingComparisons();
  if (matching.length === 0) {
    return card(family[0].name, h("p.empty", "No operator matches."));
  }
  const trends = matching
    .filter((row) => row.cases > 0)
    .map((row) => trendOf(row, family, measure))
    .filter((trend) => state.op || trend.change > 0)
    .sort((a, b) => b.change - a.change);
  const x = {
    label: "version",
    scale: slotScale(labels),
    spacing: 8 * Math.max(6, ...labels.map((l) => l.length)),
  };
  return card(
    family[0].name,
    h(
      "div.pair",
      scoreTrend(matching, family, labels, x),
      trends.length > 0 && errorTrends(trends.slice(0, TRENDS_DRAWN), measure, x),
    ),
    trends.length === 0
      ? h("p.muted", `No operator's ${measure.name} changed.`)
      : trendTable(trends.slice(0, TRENDS_LISTED), family, labels, measure),
    trends.length > TRENDS_LISTED &&
      h(
        "small",
        `The ${TRENDS_LISTED} largest of ${whole(trends.length)} changes. Filter to see the others.`,
      ),
  );
}

/** One operator and type over a family. `change` sorts a change in misses above any other. */
function trendOf({ subject, dtype, cells: all }, family, measure) {
  const cells = family.map((backend) => all[backend.at]);
  const values = cells.map(measure.pick);
  const size = (value) => {
    const bounded = Math.min(Math.max(value, measure.sign > 0 ? 1e-20 : -400), 1e20);
    return measure.sign > 0 ? Math.log(bounded) : Math.min(bounded, 400) / 8;
  };
  const sizes = values.filter((value) => value !== null).map(size);
  const spread = sizes.length > 0 ? Math.max(...sizes) - Math.min(...sizes) : 0;
  const differs = (part) => distinct(cells.map((cell) => cell[part])).length > 1;
  const change = spread + (differs("missed") ? 1e3 : 0) + (differs("answered") ? 1e-9 : 0);
  return { name: subjects[subject].name, dtype: dtypes[dtype], values, cells, change };
}

function scoreTrend(rows, family, labels, x) {
  const common = total(rows, (row) => row.common);
  if (common === 0) return h("p.muted", "No case was measured on every backend.");
  const points = family.flatMap((backend, i) => {
    if (!index.totals.scores[backend.at]) return [];
    const right = total(rows, (row) => row.cells[backend.at].right);
    const tip = `${labels[i]}: ${whole(right)} of ${counted(common, "case")}`;
    return { x: i, y: (100 * right) / common, alarming: true, tip };
  });
  const least = Math.min(100, ...points.map((point) => point.y));
  const y = {
    label: "cases right (%)",
    scale: linearScale(Math.max(0, 5 * Math.ceil(least / 5) - 10), 100),
  };
  return chart({
    description: "Share of cases right, by version",
    x,
    y,
    height: 240,
    series: [{ look: 0, points }],
  });
}

function errorTrends(trends, measure, x) {
  const all = trends.flatMap((trend) => trend.values).filter((value) => value !== null);
  const scale = measure.sign > 0 ? logScale(all) : lanedScale(all);
  const series = trends.map(({ name, dtype, values }, look) => {
    const point = (y, i) => ({
      x: i,
      y,
      alarming: true,
      tip: `${name} ${dtype}: ${measure.format(y)}`,
    });
    return { look, points: values.map(point).filter(({ y }) => y !== null) };
  });
  const y = { label: measure.key === "cosine" ? "1 − cosine" : measure.name, scale };
  return chart({ description: `${measure.name} by version`, x, y, height: 240, series });
}

function trendTable(trends, family, labels, measure) {
  const row = ({ name, dtype, cells: own }, look) => {
    const target = { view: "cases", subject: name, dtype };
    const most = Math.max(...own.map((cell) => cell.answered));
    const cells = family.map((backend, i) => {
      const link = { href: href({ ...target, backend: backend.id }) };
      return h("td.number", h("a.plain", link, cellTags(own[i], most), cellText(own[i], measure)));
    });
    const link = h("a.step", { href: href(target), title: name }, name);
    return h("tr", rowHead(look < TRENDS_DRAWN && swatch(look), link), h("td.muted", dtype), cells);
  };
  return table(
    "comparison",
    ["Operator", "Type", ...labels.map((label) => numberHead(label))],
    trends.map(row),
  );
}
