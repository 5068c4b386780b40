// The small parts that every page can use.

function heading(title, remark) {
  return h("div.heading", h("h1", title), remark && h("p.muted", remark));
}

function card(title, ...content) {
  return h("section.card.stack", title && h("h2", title), content);
}

/** A heading is its content, or a `th`. On a phone each row becomes a block of labelled cells. */
function table(kind, headings, rows) {
  const th = (head) => (head?.tagName === "TH" ? head : h("th", { scope: "col" }, head));
  const [heads, body] = [headings.map(th), h("tbody", rows)];
  const labels = heads.map((head) => head.textContent);
  for (const row of body.rows) {
    [...row.cells].forEach((cell, at) => at > 0 && labels[at] && (cell.dataset.label = labels[at]));
  }
  return h("div.scroll", h(`table.stacks.${kind}`, h("thead", h("tr", heads)), body));
}

function numberHead(...content) {
  return h("th.number", { scope: "col" }, content);
}

function rowHead(...content) {
  return h("th", { scope: "row" }, content);
}

function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  return h(
    "dl.facts",
    known.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

function dotted(parts) {
  return parts.filter(Boolean).join(" · ");
}

/** A card with the first `size` items, drawn by `draw`, and a link that adds more. */
function paged(items, noun, size, draw) {
  if (items.length === 0) {
    const clear = h("a", { href: href({ view: state.view }) }, "Clear the filters");
    return card(null, h("p.empty", `No ${noun} matches. `, clear));
  }
  const shown = Math.min(items.length, Math.max(size, Number(state.rows) || 0));
  const more = h("a", { id: "more", href: hrefWith({ rows: shown + 2 * size }) }, "Show more");
  const total = counted(items.length, noun);
  const count = shown < items.length ? [`${whole(shown)} of ${total}. `, more] : total;
  return card(null, draw(items.slice(0, shown)), h("p.count.muted", count));
}

/** A line to copy. Selecting it works even where the clipboard is denied. */
function command(label, text) {
  const line = h("pre", text);
  const copy = async ({ target }) => {
    getSelection().selectAllChildren(line);
    const copied = await navigator.clipboard?.writeText(text).then(
      () => true,
      () => false,
    );
    target.textContent = copied ? "Copied" : "Selected";
  };
  const button = h("button", { onclick: copy, "aria-label": `Copy the ${label} command` }, "Copy");
  return h("div.command", h("small", label), line, button);
}

/** A menu bound to one key of the state. `options` are `[value, text]`, the default first. */
function menu(key, label, options) {
  const chosen = state[key] ?? "";
  // An address may name what no option does, and the menu must still show what is in force.
  const all = options.some(([value]) => value === chosen)
    ? options
    : [...options, [chosen, chosen]];
  const onchange = ({ target }) => (location.hash = hrefWith({ [key]: target.value }));
  const items = all.map(([value, text]) =>
    h("option", { value, selected: value === chosen }, text),
  );
  const kind = chosen ? "select.set" : "select";
  return h("label", h("small", label), h(kind, { id: `filter-${key}`, onchange }, items));
}

function searchWords() {
  return (state.q ?? "").toLowerCase().split(/\s+/).filter(Boolean);
}

/** Whether every word that is searched for occurs in one of the texts. */
function searchMatches(...haystack) {
  const text = haystack.flat(Infinity).join("\n").toLowerCase();
  return searchWords().every((word) => text.includes(word));
}
