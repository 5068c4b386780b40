// Every finding, in the order of what hurts a user.

/** All that a list shows of a finding, for search. */
function findingText(finding) {
  const { id, title, label, status, scope, observation, evidence, hint, ops } = finding;
  return [id, title, label, status, scope, observation, evidence, hint, ops].flat().join("\n");
}

function findingsView() {
  const wanted = matchingSubjects();
  const reaches = (finding, caseAt) =>
    wanted[cases.subject[caseAt]] &&
    typeMatches(cases.dtype[caseAt]) &&
    opsetMatches(cases.opset[caseAt]) &&
    statusMatches(statusOf(caseAt, backends[finding.backend]));
  const matching = findings.filter((finding) => {
    const { id } = backends[finding.backend];
    return (
      (!state.backend || id === state.backend) &&
      (!state.op || finding.ops.includes(state.op)) &&
      searchMatches(id, findingText(finding)) &&
      finding.cases.some((caseAt) => reaches(finding, caseAt))
    );
  });
  matching.sort((a, b) => a.harm - b.harm || a.place - b.place);
  return [
    heading(
      "Findings",
      "One for each cause. Wrong answers on ordinary data come first, then crashes and errors, special values, small errors, refusals, fallbacks and limits.",
    ),
    filterBar(["backend", "status", "op", "dtype", "opset"]),
    findings.length === 0
      ? card(null, h("p.empty", "Nothing failed, was refused or left the device."))
      : paged(matching, "finding", 100, (page) => h("ul.findings.full", page.map(fullFinding))),
  ];
}

function fullFinding(finding) {
  const { id } = backends[finding.backend];
  return h(
    "li",
    h("div", findingBadge(finding)),
    h(
      "div",
      h("a.step", { href: findingHref(finding) }, finding.title),
      h("small.under", `${finding.id} · ${id} · `, findingCases(finding)),
    ),
    h(
      "div",
      finding.observation && h("code", finding.observation),
      finding.evidence.length > 0 && h("small.under", finding.evidence.join(" ")),
      finding.hint && h("small.under", `Hint: ${finding.hint}`),
    ),
  );
}

function findingCases(finding) {
  const target = { view: "cases", finding: finding.id, backend: backends[finding.backend].id };
  return h("a", { href: href(target) }, finding.scope);
}

/** A finding, on the page of one of its cases. */
function findingCard(finding, caseAt) {
  const example = h("a", { href: findingHref(finding) }, cases.id[finding.example]);
  return h(
    "section.card.stack.finding",
    h("h2", finding.title),
    facts([
      ["Finding", [h("code", finding.id), " · ", findingCases(finding)]],
      ["Operators", finding.ops.length > 1 && finding.ops.join(", ")],
      ["Example", finding.example !== caseAt && example],
      ["Evidence", finding.example === caseAt && finding.evidence.join(" ")],
    ]),
    command("ticket", finding.reproduce),
    h("small", "That command writes a small reproducer, and the text of a ticket beside it."),
  );
}
