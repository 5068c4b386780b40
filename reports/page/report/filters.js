// The filters above a list, and what it takes to match them.

const distinct = (values) => [...new Set(values)];

const operators = distinct(subjects.flatMap(({ name }) => operatorsOf(name))).sort();

const FILTERS = {
  backend: { label: "Backend", options: () => measuredBackends.map((backend) => backend.id) },
  status: { label: "Status", options: () => ["problem", ...occurring] },
  op: {
    label: "Operator",
    options: () => operators,
  },
  dtype: { label: "Type", options: () => dtypes },
  opset: { label: "Opset", options: () => distinct(cases.opset).sort((a, b) => a - b) },
};

function filterBar(keys, ...extras) {
  const menus = keys.map((key) => {
    const text = (value) => (key === "status" && value === "problem" ? "any problem" : value);
    const options = FILTERS[key].options().map((value) => [String(value), text(value)]);
    return menu(key, FILTERS[key].label, [["", "all"], ...options]);
  });
  // A link may set these, so they are shown whenever they are in force.
  const narrower = [
    state.subject && menu("subject", "Tests", [["", "all"]]),
    state.finding && menu("finding", "Finding", [["", "all"]]),
  ];
  const isSet = [...keys, "q", "finding", "subject"].some((key) => state[key]);
  const clear = isSet && h("a.clear", { href: href({ view: state.view }) }, "Clear");
  return h("div.filters", menus, narrower, extras, clear);
}

function shownBackends() {
  return measuredBackends.filter((backend) => !state.backend || backend.id === state.backend);
}

function statusMatches(status) {
  if (status === undefined) return false;
  if (state.status !== "problem") return !state.status || status === state.status;
  return !["pass", "inconclusive", "skipped"].includes(status);
}

/** Whether each subject, by position, passes the operator filter. */
function matchingSubjects() {
  return subjects.map(({ name }) => {
    return (
      (!state.op || operatorsOf(name).includes(state.op)) &&
      (!state.subject || name === state.subject)
    );
  });
}

function typeMatches(dtypeAt) {
  return !state.dtype || dtypes[dtypeAt] === state.dtype;
}

function opsetMatches(opset) {
  return !state.opset || String(opset) === state.opset;
}
