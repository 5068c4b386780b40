// The list of cases, with each backend's status.

function casesView() {
  const finding = chosenFinding();
  const deciding = finding ? [backends[finding.backend]] : shownBackends();
  const matching = matchingCases(
    finding?.cases ?? (state.finding ? [] : cases.id.keys()),
    deciding,
  );
  const columns = [
    ...deciding,
    ...measuredBackends.filter((backend) => !deciding.includes(backend)),
  ];
  const headings = ["Case", ...columns.map(backendHead)];
  const remark = finding
    ? `${backends[finding.backend].id}: ${finding.title}`
    : "Worst first, by status and then by error. The figure beside a status is the largest error, in ULP.";
  const row = (caseAt) => {
    const link = {
      href: caseHref(caseAt, deciding.length === 1 ? deciding[0] : undefined),
      title: texts[cases.why[caseAt]],
    };
    return h(
      "tr",
      rowHead(h("a.step", link, breakable(cases.id[caseAt]))),
      columns.map((backend) => resultCell(caseAt, backend)),
    );
  };
  return [
    heading("Cases", remark),
    filterBar([...(finding ? [] : ["backend"]), "status", "op", "dtype", "opset"]),
    paged(matching, "case", 100, (page) => table("cases", headings, page.map(row))),
  ];
}

/** An id that wraps after its slashes and commas rather than inside a word. */
function breakable(id) {
  return id.split(/(?<=[/,])/).map((part) => [part, h("wbr")]);
}

/** The candidates that pass the filters on one of the deciding backends, worst first. */
function matchingCases(candidates, deciding) {
  const wanted = matchingSubjects();
  const wantedRanks = index.statuses.map(statusMatches);
  const results = deciding.map((backend) => index.results[backend.at]);
  const isFound = caseSearch(deciding);
  const byRank = index.statuses.map(() => []);
  for (const at of candidates) {
    if (
      !wanted[cases.subject[at]] ||
      !typeMatches(cases.dtype[at]) ||
      !opsetMatches(cases.opset[at])
    )
      continue;
    const shown = results.filter(({ status }) => wantedRanks[status[at]]);
    if (shown.length === 0 || !isFound(at)) continue;
    const rank = Math.min(...shown.map(({ status }) => status[at]));
    const worst = shown.filter(({ status }) => status[at] === rank);
    byRank[rank].push({ at, error: Math.max(...worst.map(({ ulp }) => real(ulp[at]) ?? -1)) });
  }
  const largerFirst = (a, b) => (a.error < b.error) - (a.error > b.error);
  return byRank.flatMap((alike) => alike.sort(largerFirst).map(({ at }) => at));
}

/** Looks for every word in all that a case's row and its page say. */
function caseSearch(deciding) {
  const tests = searchWords().map((word) => {
    const has = (text) => text.toLowerCase().includes(word);
    const [inText, inSubject] = [texts.map(has), subjects.map(({ name }) => has(name))];
    const inStatus = index.statuses.map(has);
    const inFinding = new Set(findings.filter(({ id, title }) => has(id) || has(title)));
    const inResults = deciding.map((backend) => {
      const { status, message, more } = index.results[backend.at];
      const isNamed = has(backend.id);
      return (at) =>
        status[at] !== null &&
        (isNamed ||
          inStatus[status[at]] ||
          inText[message[at]] ||
          inText[more[at]] ||
          inFinding.has(findingOf[backend.at].get(at)));
    });
    return (at) =>
      has(cases.id[at]) ||
      inSubject[cases.subject[at]] ||
      inText[cases.why[at]] ||
      inResults.some((holds) => holds(at));
  });
  return (at) => tests.every((test) => test(at));
}

function resultCell(caseAt, backend) {
  const status = statusOf(caseAt, backend);
  if (!status) return h("td");
  const { ulp, message } = index.results[backend.at];
  const link = { href: caseHref(caseAt, backend), title: texts[message[caseAt]] || undefined };
  const error = ulp[caseAt] !== null && h("small", " ", figure(ulp[caseAt]));
  return h("td", h("a.plain", link, badge(status), error));
}
