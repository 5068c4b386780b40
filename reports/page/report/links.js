// The addresses of the report's cases and findings.

/** A case's id, pasted as it is, may hold a & or a %. */
function readReportState() {
  const hash = location.hash.slice(1);
  const pasted = hash.startsWith("case=") ? [hash.slice(5), decoded(hash.slice(5))] : [];
  const id = pasted.find((candidate) => cases.id.includes(candidate));
  return id === undefined ? readState() : { case: id };
}

function caseHref(caseAt, backend) {
  return href({ case: cases.id[caseAt], backend: backend?.id });
}

/** It opens the finding's example. */
function findingHref(finding) {
  return href({ finding: finding.id, backend: backends[finding.backend].id });
}

/** The finding that the address names. Several versions of a backend may share its id. */
function chosenFinding() {
  const named = findings.filter((finding) => finding.id === state.finding);
  return named.find((finding) => backends[finding.backend].id === state.backend) ?? named.at(-1);
}
