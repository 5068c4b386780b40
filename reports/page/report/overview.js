// The first screen: which backend to use, and what is broken on each.

const FINDINGS_ON_A_CARD = 5;
const OPERATORS_ON_A_LINE = 8;

function overviewView() {
  const { totals } = index;
  const score = (backend) => totals.scores[backend.at] ?? { right: -1, fallbacks: -1 };
  const ranked = backends.toSorted((a, b) => {
    return score(b).right - score(a).right || score(b).fallbacks - score(a).fallbacks;
  });
  const extent = `${counted(cases.id.length, "case")} on ${counted(backends.length, "backend")}`;
  return [
    heading("ONNX operator conformance", dotted([extent, dateText(run.date), hostText(run.host)])),
    scoreboard(ranked, totals),
    h("div.cards", ranked.map(backendCard)),
    runCard(),
  ];
}

function dateText(date) {
  return date?.replace(/T(\d\d:\d\d).*Z$/, " $1 UTC");
}

function hostText(host) {
  return host && [host.cpu, `${host.os} ${host.arch}`].filter(Boolean).join(", ");
}

function scoreboard(ranked, totals) {
  const row = (backend) => {
    const score = totals.scores[backend.at];
    const name = rowHead(backendName(backend));
    if (backend.status !== "ok" && !score) {
      return h("tr", name, h("td.muted", { colspan: occurring.length + 3 }, "unavailable"));
    }
    return h(
      "tr",
      name,
      h("td.number", h("b", score ? percent(score.right, totals.cases) : ABSENT)),
      h("td.number", score ? percent(score.right + score.fallbacks, totals.cases) : ABSENT),
      h("td.wide", statusBar(backend)),
      occurring.map((status) => {
        const count = tallyOf(backend, status);
        const link = h(
          "a",
          { href: href({ view: "cases", backend: backend.id, status }) },
          whole(count),
        );
        return h("td.number", count > 0 ? link : h("span.none", "0"));
      }),
    );
  };
  const statusHead = (status) =>
    numberHead(h("span", { title: STATUSES[status].meaning }, glyph(status), status));
  const headings = [
    "Backend",
    numberHead("Right"),
    numberHead("With fallbacks"),
    h("th.wide"),
    ...occurring.map(statusHead),
  ];
  return card(null, table("scoreboard", headings, ranked.map(row)), h("small", scoreNote(totals)));
}

function scoreNote(totals) {
  if (totals.cases === 0)
    return "No case was measured on every backend, so there is no score to compare.";
  const profiles = distinct(measuredBackends.map((backend) => backend.profile));
  const unplaced = backends.filter(
    ({ at }) => totals.scores[at]?.placed < totals.scores[at]?.right,
  );
  return [
    `Right is the share of the ${counted(totals.cases, "case")} measured on every backend that came out `,
    "inside their bounds. A refusal counts against it, and so does a right answer from the CPU.",
    unplaced.map(({ id }) => ` ${id} does not say where some of its right answers were computed.`),
    profiles.length > 1 && ` The bounds differ between the profiles ${profiles.join(" and ")}.`,
  ];
}

function statusBar(backend) {
  const parts = occurring
    .filter((status) => tallyOf(backend, status) > 0)
    .map((status) => {
      const part = h(`i.${status}`, { title: `${whole(tallyOf(backend, status))} ${status}` });
      part.style.flexGrow = tallyOf(backend, status);
      return part;
    });
  return h("div.status-bar", { "aria-hidden": "true" }, parts);
}

function environment(backend) {
  const parts = Object.entries(backend.components ?? {}).map((pair) => pair.join(" "));
  const origin = [dateText(backend.origin?.date), hostText(backend.origin?.host)];
  return dotted([
    backend.device,
    hostText(backend.host),
    backend.profile && `profile ${backend.profile}`,
    ...parts,
    ...origin,
  ]);
}

function backendCard(backend) {
  const own = findings.filter((finding) => finding.backend === backend.at);
  const ofKind = (kind) => own.filter((finding) => finding.kind === kind);
  const failures = ofKind("defect");
  const all = href({ view: "findings", backend: backend.id });
  const isClean =
    failures.length + ofKind("limit").length === 0 && measuredBackends.includes(backend);
  const unshown = failures.slice(FINDINGS_ON_A_CARD);
  return h(
    "section.card.stack.backend",
    h(
      "div",
      own.length > 0 && h("a.aside", { href: all }, counted(own.length, "finding")),
      h("h2", backendName(backend)),
      h("small", environment(backend)),
    ),
    backend.status !== "ok" && h("pre", `Unavailable: ${backend.message ?? "no reason was given"}`),
    isClean && h("p.muted", "No wrong answer, error or crash."),
    failures.length > 0 &&
      h("ul.findings", failures.slice(0, FINDINGS_ON_A_CARD).map(briefFinding)),
    facts([
      ["Also failing", operatorLinks(unshown, backend, "problem")],
      ["Left the device", operatorLinks(ofKind("fallback"), backend, "fallback")],
      ["Refused", operatorLinks(ofKind("refusal"), backend, "unsupported")],
      ["Limits", ofKind("limit").length > 0 && ofKind("limit").map(limitLine)],
      ["Traits", backend.traits && backend.traits.map((known, i) => traitLine(backend, known, i))],
    ]),
  );
}

function briefFinding(finding) {
  const title = h("a.step", { href: findingHref(finding) }, finding.title);
  const evidence = h(
    "small.one-line",
    { title: finding.observation },
    finding.observation ?? finding.scope,
  );
  const count = h("small", counted(finding.cases.length, "case"));
  return h(
    "li",
    h("div", { title: finding.status }, glyph(finding.status), h("span.unseen", finding.status)),
    h("div", title, evidence),
    count,
  );
}

/** A link for each operator: to its finding's example, or to its own cases if it shares a finding. */
function operatorLinks(some, backend, status) {
  const links = new Map();
  for (const finding of some) {
    for (const op of finding.ops.filter((one) => !links.has(one))) {
      const ownCases = href({ view: "cases", finding: finding.id, backend: backend.id, op });
      const target = finding.ops.length === 1 ? findingHref(finding) : ownCases;
      links.set(op, h("a", { href: target, title: `${finding.title}: ${finding.scope}` }, op));
    }
  }
  if (links.size === 0) return null;
  const shown = [...links.values()].slice(0, OPERATORS_ON_A_LINE);
  const rest = href({ view: "findings", backend: backend.id, status });
  const more = h("a", { href: rest }, `${links.size - shown.length} more`);
  return [
    shown.map((link, i) => [i > 0 && ", ", link]),
    links.size > shown.length && [" and ", more],
  ];
}

function limitLine(finding) {
  return h("div", h("a", { href: findingHref(finding) }, finding.title));
}

function traitLine(backend, known, at) {
  const example = cases.id.indexOf(known.examples[0]);
  const text = backend.traitTexts[at];
  const remarks = [
    known.explains > 0 && `explains ${counted(known.explains, "failure")}`,
    known.explains > 0 && known.profile && `profile ${known.profile} allows for it`,
  ];
  const name = example < 0 ? text : h("a", { href: caseHref(example, backend) }, text);
  return h("div", name, h("small.under", dotted(remarks)));
}

function runCard() {
  const { globs, ops, dtypes: types, opsets, tier, cases: paths } = run.selection;
  const selection = [...globs, ops.join(", "), types.join(", "), opsets && `opsets ${opsets}`];
  return card(
    "This run",
    facts([
      ["Selection", dotted([tier && `${tier} tier`, ...selection, ...paths])],
      ["Host", run.host && dotted([hostText(run.host), run.host.features.join(" ")])],
      [
        "Made by",
        dotted([`opgauge ${run.tool_version ?? ""}`, run.seed !== null && `seed ${run.seed}`]),
      ],
      [
        "Method",
        "Each element is compared with its true value, computed in higher precision, and must lie inside a bound derived from the operator's formula.",
      ],
      ["Keys", "/ search · 1 to 6 views · j and k next and previous row · Enter open"],
    ]),
  );
}
