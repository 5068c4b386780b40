// One case: what each backend made of it, the evidence on one of them, and how to run it again.

async function caseView() {
  const named = !state.case && chosenFinding();
  const caseAt = named ? named.example : cases.id.indexOf(state.case);
  if (caseAt < 0) {
    const [noun, q] = state.case ? ["case", state.case] : ["finding", state.finding];
    const search = h("a", { href: href({ view: "cases", q }) }, "Search for it");
    return [heading(q), card(null, h("p.empty", `This report has no such ${noun}. `, search))];
  }
  const details = await detailsOf(caseAt);
  const given = backends.filter((backend) => details.results[backend.at]);
  const rank = (backend) => index.results[backend.at].status[caseAt];
  const worst = given.reduce((a, b) => (rank(b) < rank(a) ? b : a));
  const wanted = named ? backends[named.backend] : backendNamed(state.backend);
  const chosen = given.includes(wanted) ? wanted : worst;
  const finding = findingOf[chosen.at].get(caseAt);
  const result = details.results[chosen.at];
  const { full } = result;
  const plot = full?.plot;
  const positions = plot?.map && heatMap(plot.map, full.span);
  // Where only the tail missed, position tells the story and magnitude does not.
  const tailFirst = full?.span?.startsWith("only");
  const spread = plot?.histogram.length > 1 && histogram(plot.histogram);
  return [
    heading(cases.id[caseAt], texts[cases.why[caseAt]]),
    h(
      "div.case",
      h(
        "div.stack",
        verdictCard(caseAt, chosen, result),
        finding && findingCard(finding, caseAt),
        tailFirst && positions,
        plot && errorPlot(caseAt, details.results, chosen),
        full?.worst.length > 0 && worstCard(full),
        h("div.pair.loose", spread, !tailFirst && positions),
        full?.log?.tail && logCard(full.log),
        card("Reproduce", command("rerun", result.rerun), command("export", details.export)),
      ),
      h(
        "div.stack",
        backendsCard(caseAt, given, chosen, details),
        full && graphCard(full),
        measuresCard(result),
      ),
    ),
  ];
}

function verdictCard(caseAt, backend, result) {
  const status = statusOf(caseAt, backend);
  const leads = result.full?.leads.length > 0 && result.full.leads.map((lead) => h("div", lead));
  const isMute = result.full && !result.full.log && ["crash", "timeout"].includes(status);
  const trimmed =
    "This report is large, so it keeps plots, elements and logs only for the worst cases. The rerun command below gives them for this one.";
  return h(
    `section.card.stack.verdict.${status}`,
    h(
      "h2",
      badge(status),
      " ",
      backendName(backend),
      result.stage && h("small", ` at ${result.stage}`),
    ),
    result.message
      ? h("pre", result.message)
      : h("p.muted", `${STATUSES[status].meaning.replace(/^./, (c) => c.toUpperCase())}.`),
    facts([
      ["Experiments", findingOf[backend.at].get(caseAt)?.example !== caseAt && leads],
      ["Hint", result.hint],
      ["Log", isMute && "The backend printed nothing."],
      ["Flaky", result.flaky && `reruns also gave ${result.flaky.join(", ")}`],
      ["Noted", result.full?.notes.length > 0 && result.full.notes.map((note) => h("div", note))],
    ]),
    !result.full && h("small", trimmed),
  );
}

function backendsCard(caseAt, given, chosen, details) {
  const row = (backend) => {
    const link = {
      id: `backend-${backend.at}`,
      href: caseHref(caseAt, backend),
      "aria-current": backend === chosen && "true",
    };
    const [ulp] = details.results[backend.at].figures;
    const cells = [h("td", badge(statusOf(caseAt, backend))), h("td.number", figure(ulp))];
    return h("tr", rowHead(h("a.step", link, backendName(backend))), cells);
  };
  const headings = ["Backend", "Status", numberHead("ULP")];
  return h("section.card.early", table("rivals", headings, given.map(row)));
}

function measuresCard({ figures, full, placement }) {
  const known = (value, format = figure) => value !== null && value !== undefined && format(value);
  const counts =
    full?.elements > 0 &&
    dotted([
      whole(full.elements),
      full.missed > 0 && `${whole(full.missed)} missed`,
      full.open > 0 && `${whole(full.open)} open`,
    ]);
  const list = facts([
    ["Elements", counts],
    [
      "Largest error",
      dotted([
        known(figures[0], (ulp) => `${figure(ulp)} ULP`),
        known(full?.boundUsed, (used) => `${figure(used)} × bound`),
      ]),
    ],
    ["Absolute", known(full?.maxAbs)],
    ["Relative", known(full?.maxRel)],
    ["Cosine", known(figures[1], cosine)],
    ["Vendor's cosine", known(full?.vendorCosine, String)],
    ["SQNR", known(figures[2], (db) => `${figure(db)} dB`)],
    ["Effective bits", known(figures[3])],
    ["Placement", placement !== "unknown" && placement],
  ]);
  return list.children.length > 0 && card("Measurements", list);
}

function worstCard({ worst, missed }) {
  const value = ({ decimal, bits }) => h("div", decimal, bits && h("small.under", bits));
  const hasInputs = worst.some((element) => element.inputs.length > 0);
  const row = ({ output, index: position, inputs, expected, got, bound }) =>
    h(
      "tr",
      rowHead(`${output}[${position.join(", ")}]`),
      hasInputs && h("td.number", h("div.operands", inputs.map(value))),
      [value(expected), value(got), figure(bound)].map((cell) => h("td.number", cell)),
    );
  const names = [...(hasInputs ? ["Inputs"] : []), "Expected", "Got", "Bound"];
  const title = missed > 0 ? "Worst elements" : "Nearest to the bound";
  return card(
    title,
    table("elements", ["Element", ...names.map((name) => numberHead(name))], worst.map(row)),
  );
}

function logCard({ path, tail }) {
  const whereabouts =
    path && h("small", "The whole log is ", h("code", path), " in the run's folder.");
  return card("The backend's log", h("pre.log", { tabindex: 0 }, tail), whereabouts);
}
