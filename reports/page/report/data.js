// The run, as html/index.rs and html/details.rs packed it. Cases, backends and findings are
// referred to by their positions.

const index = await unpack("index");
const { run, cases, findings, subjects, dtypes, texts } = index;

const backends = run.backends.map((record, at) => ({ ...record, ...index.backends[at], at }));
/** Those that have any result. */
const measuredBackends = backends.filter((backend) => backend.tally.some((count) => count > 0));
findings.forEach((finding, at) => {
  const before = findings[at - 1];
  /** How many of its backend's findings are worse. */
  finding.place = before?.backend === finding.backend ? before.place + 1 : 0;
});

/** By backend, the finding of each case that has one. */
const findingOf = backends.map(() => new Map());
for (const finding of findings) {
  finding.cases.forEach((caseAt) => findingOf[finding.backend].set(caseAt, finding));
}

/** Each subject and type, with a summary for each backend. */
const comparisons = index.accuracy.map((row) => ({
  ...row,
  cells: row.cells.map(([answered, missed, onCpu, worst, median, right, totalBits]) => {
    return { answered, missed, onCpu, worst, median, right, totalBits };
  }),
}));

/** In the order in which totals list them. */
const STATUSES = {
  pass: { glyph: "✓", meaning: "every element is inside its bound, on the requested device" },
  fallback: { glyph: "↓", meaning: "right, but a node ran somewhere else" },
  imprecise: { glyph: "≈", meaning: "outside the bound by a small amount" },
  wrong: {
    glyph: "✕",
    meaning: "far outside the bound, or the wrong shape, type, NaN or infinity",
  },
  error: { glyph: "!", meaning: "the backend accepted the model and then failed" },
  crash: { glyph: "↯", meaning: "the backend's process died" },
  timeout: { glyph: "◷", meaning: "the backend's process was stopped" },
  unsupported: { glyph: "∅", meaning: "the backend declined the operator, type or opset" },
  inconclusive: { glyph: "?", meaning: "nothing missed, but the case could not have failed" },
  skipped: { glyph: "·", meaning: "not run, because of a limit of opgauge's own" },
};

/** The measures of accuracy, in the order of a packed list of figures. */
const MEASURES = [
  { key: "ulp", name: "ULP", format: figure, sign: 1 },
  { key: "cosine", name: "cosine", format: cosine, sign: 1 },
  { key: "sqnr", name: "SQNR (dB)", format: figure, sign: -1 },
  { key: "bits", name: "effective bits", format: figure, sign: -1 },
];

function tallyOf(backend, status) {
  return backend.tally[index.statuses.indexOf(status)];
}

/** The statuses that some result has. */
const occurring = Object.keys(STATUSES).filter((s) => backends.some((b) => tallyOf(b, s) > 0));

/** Undefined where the backend was not given the case. */
function statusOf(caseAt, backend) {
  return index.statuses[index.results[backend.at].status[caseAt]];
}

function backendNamed(id) {
  return backends.find((backend) => backend.id === id);
}

const chunks = new Map();

/** `{ export, results }`, with a result or null for each backend. */
async function detailsOf(caseAt) {
  const chunk = Math.floor(caseAt / index.casesPerChunk);
  if (!chunks.has(chunk)) chunks.set(chunk, unpack(`chunk-${chunk}`));
  return (await chunks.get(chunk))[caseAt % index.casesPerChunk];
}

/** The operators of a subject: `Conv + Trilu (QDQ)` has Conv and Trilu. */
function operatorsOf(subjectName) {
  return subjectName.replace(/ \(QDQ\)$/, "").split(" + ");
}
