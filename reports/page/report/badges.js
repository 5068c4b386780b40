// How statuses and backends are named in every view.

function glyph(status) {
  return h(`span.glyph.${status}`, { "aria-hidden": "true" }, STATUSES[status].glyph);
}

function badge(status) {
  return h(`span.badge.${status}`, { title: STATUSES[status].meaning }, glyph(status), status);
}

/** A finding's status, unless it is a limit of the backend's design. */
function findingBadge({ kind, status }) {
  const title = "the backend is built to work this way";
  return kind === "limit" ? h("span.badge.limit", { title }, "limit") : badge(status);
}

function backendName(backend) {
  const version = !backend.id.includes(backend.version ?? "") && [" ", h("small", backend.version)];
  return [backend.id, version, backend.simulated && [" ", h("span.tag", "simulated")]];
}

/** A name over the rest of the id, for a narrow column. */
function backendHead(backend) {
  const rest = backend.id.startsWith(backend.name) ? backend.id.slice(backend.name.length) : null;
  if (rest === null) return h("b", backend.id);
  const detail = rest.replace(/^[@:]/, "") || backend.version;
  return [h("b", backend.name), " ", h("small.under", { title: backend.id }, detail)];
}
