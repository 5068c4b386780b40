// The page of `model layers`: the verdict on the model, its culprits, the error over depth, and every node.

const [nodes, words] = await Promise.all([unpack("nodes"), unpack("words")]);
const ROWS_AT_A_TIME = 200;
const CULPRITS_SHOWN = 5;
const NAMES_SHOWN = 6;

const blamed = new Set(words.culprits.flatMap((culprit) => culprit.nodes));
const isCulprit = (node) => blamed.has(node.name);
const badge = (status) => h(`span.badge.${status}`, status);
const errorOf = (node, kind) => real(node[kind]?.relative);
const addressOf = (node) => href({ node: node.index });
const bullets = (lines) =>
  h(
    "ul.muted",
    lines.map((line) => h("li", line)),
  );

function verdict() {
  return h(
    `section.card.stack.verdict.${words.status ?? "inconclusive"}`,
    h("h2", words.sentence),
    words.withoutCulprits && h("p", words.withoutCulprits),
    words.culprits.length > 0 &&
      h("ol.culprits", words.culprits.slice(0, CULPRITS_SHOWN).map(culprit)),
    bullets([...words.context, ...words.remarks]),
  );
}

function culprit({ headline, effect, nodes: names }, rank) {
  const link = (name) => {
    const node = nodes.find((it) => it.name === name);
    return [node ? h("a.mono", { href: addressOf(node) }, name) : h("span.mono", name), " "];
  };
  const all = h("a", { href: href({ culprit: rank + 1 }) }, `all ${counted(names.length, "node")}`);
  return h(
    "li",
    h("strong", headline),
    h("p", effect),
    h("p", names.slice(0, NAMES_SHOWN).map(link), names.length > NAMES_SHOWN && all),
  );
}

function plot() {
  // NaN and infinity have an infinite error, and so a lane of their own.
  const points = (kind) =>
    nodes
      .filter((node) => errorOf(node, kind) >= 0)
      // Exact nodes would drag the line to zero and back at every step.
      .filter((node) => errorOf(node, kind) > 0 || isCulprit(node))
      .map((node) => ({
        x: node.index,
        y: errorOf(node, kind),
        afterGap: kind === "isolated",
        alarming: kind === "isolated" && isCulprit(node),
        tip: `${node.name} (${node.op}): ${kind} ${figure(errorOf(node, kind))}`,
        href: kind === "isolated" ? addressOf(node) : undefined,
      }));
  const isolated = points("isolated");
  const series = [
    { name: "at a culprit", look: 3, points: isolated.filter((point) => point.alarming) },
    { name: "built up", look: 1, faint: true, points: points("accumulated") },
    { name: "added by the node", look: 0, points: isolated.filter((point) => !point.alarming) },
  ].filter(({ points }) => points.length > 0);
  if (series.length === 0) return null;
  const errors = series.flatMap(({ points }) => points.map(({ y }) => y));
  return card(
    "Error over depth",
    chart({
      description: "Each node's relative error, in running order",
      height: 320,
      x: { label: "node", scale: linearScale(0, nodes.at(-1).index) },
      y: { label: "RMS error ÷ RMS value", scale: logScale(errors) },
      series,
    }),
    h(
      "div.legend",
      series.map(({ name, look }) => h("span", swatch(look), name)),
      h("span", "Exact results are not drawn."),
    ),
  );
}

function row(node) {
  const { cosine: closeness, non_finite: spoilt } = node.accumulated ?? {};
  return h(
    "tr",
    rowHead(h("a.mono.step", { href: addressOf(node) }, node.name)),
    h("td.muted", whole(node.index)),
    h("td", node.op),
    h("td", badge(node.status), isCulprit(node) && " culprit"),
    h("td.number", figure(errorOf(node, "isolated"))),
    h("td.number", figure(errorOf(node, "accumulated"))),
    // A cosine of the finite elements alone would flatter a node that overflows.
    h("td.number", cosine(typeof closeness === "number" && !spoilt ? 1 - closeness : null)),
    h("td.words", node.message),
  );
}

function chosen() {
  if (state.node) return nodes.filter((node) => String(node.index) === state.node);
  const names = words.culprits[state.culprit - 1]?.nodes;
  const found = nodes.filter(
    (node) =>
      (!names || names.includes(node.name)) &&
      searchMatches(node.name, node.op, node.status, node.message ?? ""),
  );
  const size = (node) => errorOf(node, state.order) ?? -1;
  if (state.order) return found.toSorted((a, b) => size(b) - size(a) || 0);
  return [...found.filter(isCulprit), ...found.filter((node) => !isCulprit(node))];
}

function listing() {
  const hint = "Name, operator, status or message";
  const onchange = ({ target }) =>
    (location.hash = hrefWith({ q: target.value, node: undefined, culprit: undefined }));
  const search = { type: "search", id: "search", placeholder: hint, "aria-label": hint };
  const order = menu("order", "Order", [
    ["", "Culprits, then running order"],
    ["isolated", "By the error added"],
    ["accumulated", "By the error built up"],
  ]);
  const headings = ["name", "node", "operator", "status"].concat(
    ["added", "built up", "cosine"].map((name) => numberHead(name)),
    "message",
  );
  return [
    h(
      "div.controls",
      h("h2", "Nodes"),
      (state.node || state.culprit) && h("a", { href: href({}) }, "Show all"),
      order,
      h("input", { ...search, value: state.q, onchange }),
    ),
    paged(chosen(), "node", ROWS_AT_A_TIME, (shown) => table("nodes", headings, shown.map(row))),
  ];
}

// The verdict and the plot are the same at every address, so only the list is drawn again.
const list = h("div.stack", { tabindex: -1 });
document.body.append(h("main.stack", heading(words.title), verdict(), plot(), list));
addEventListener("click", ({ target }) => {
  const leadsToNodes = /^#(node|culprit)=/.test(target.closest("a")?.getAttribute("href") ?? "");
  if (leadsToNodes) addEventListener("hashchange", () => setTimeout(toList), { once: true });
});
const toList = () => list.scrollIntoView({ block: "center" });
await follow(list, listing);
if ((state.node || state.culprit) && !history.state) toList();
