// The frame around the views: navigation, search, theme and keys.

const VIEWS = [
  { key: undefined, name: "Overview", draw: overviewView },
  { key: "findings", name: "Findings", draw: findingsView },
  { key: "support", name: "Support", draw: supportView },
  { key: "accuracy", name: "Accuracy", draw: accuracyView },
  { key: "cases", name: "Cases", draw: casesView },
  ...(index.histories.length > 0
    ? [{ key: "versions", name: "Versions", draw: versionsView }]
    : []),
];

const navigation = h("nav", { "aria-label": "Views" });
const search = h("input", {
  type: "search",
  id: "search",
  placeholder: "Search  /",
  "aria-label": "Search",
  oninput: onSearch,
});
const themeButton = h(
  "button",
  { id: "theme", onclick: switchTheme, "aria-label": "Switch between light and dark" },
  "◐",
);
const main = h("main.stack", { tabindex: -1 });

function currentView() {
  const shown = state.case ?? (!state.view && state.finding);
  if (shown) return { name: shown, draw: caseView };
  return VIEWS.find((view) => view.key === state.view) ?? VIEWS[0];
}

/** Filters carry over between the lists, and wait in those that have no use for them. */
function viewHref({ key }) {
  const { view, backend, status, op, subject, dtype, opset, measure, of, q } = state;
  const filters = { backend, status, op, subject, dtype, opset, measure, of, q };
  return href(key && view ? { view: key, ...filters } : { view: key });
}

function onSearch() {
  const isList = currentView().key !== undefined;
  const target = isList ? hrefWith({ q: search.value }) : href({ view: "cases", q: search.value });
  if (isList) location.replace(target);
  else location.hash = target;
}

function switchTheme() {
  const isDark = state.theme
    ? state.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  location.replace(href({ ...state, theme: isDark ? "light" : "dark" }));
}

function stepThroughRows(by) {
  const links = [...main.querySelectorAll("a.step")];
  const at = links.indexOf(document.activeElement);
  links[at < 0 ? 0 : at + by]?.focus();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) {
    if (event.target === search && event.key === "Enter") stepThroughRows(1);
    return;
  }
  const view = VIEWS[Number(event.key) - 1];
  if (view) location.hash = viewHref(view);
  else if (event.key === "/") search.select();
  else if (event.key === "j" || event.key === "k") stepThroughRows(event.key === "j" ? 1 : -1);
  else return;
  event.preventDefault();
}

async function draw() {
  const view = currentView();
  const tab = (one) =>
    h("a", { href: viewHref(one), "aria-current": one === view && "page" }, one.name);
  const gaps = index.gaps.map((gap) => h("p.gap", { role: "note" }, h("b", "Incomplete: "), gap));
  document.documentElement.dataset.theme = state.theme ?? "";
  navigation.replaceChildren(...VIEWS.map(tab));
  if (document.activeElement !== search) search.value = state.q ?? "";
  return [gaps, await view.draw()];
}

const brand = h("b.brand", "opgauge");
document.body.append(h("header", h("div", brand, navigation, search, themeButton)), main);
addEventListener("keydown", onKey);
await follow(main, draw, { read: readReportState, nameOf: () => currentView().name });
