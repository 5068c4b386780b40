// A page's whole state is the part of its address after the #, such as `view=cases&dtype=f16`.

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function readState() {
  const pairs = location.hash
    .slice(1)
    .split("&")
    .map((pair) => /^([a-z]+)=(.+)$/s.exec(pair));
  return Object.fromEntries(pairs.filter(Boolean).map(([, key, value]) => [key, decoded(value)]));
}

let state = readState();

/** The address of another state. Only the theme carries over. */
function href(next) {
  const readable = (value) =>
    encodeURIComponent(value).replace(/%(2F|40|3A|2C|3D)/g, decodeURIComponent);
  const pairs = Object.entries({ ...next, theme: "theme" in next ? next.theme : state.theme });
  const given = pairs.filter(([, value]) => value !== undefined && value !== "");
  return `#${given.map(([key, value]) => `${key}=${readable(value)}`).join("&")}`;
}

/** The address of this state with some changes. A list starts again from its first page. */
function hrefWith(changes) {
  return href({ ...state, rows: undefined, ...changes });
}

const FOCUSABLE = "a[href], button, input, select, summary, [tabindex]";

/**
 * Fills `main` with what `draw` gives for each address. The reader's place comes back with an
 * address that was visited before. For a new one, the page goes to its top if `nameOf` gives another
 * name than it did for the last, and otherwise stays where it is.
 */
function follow(main, draw, { read = readState, nameOf = () => "" } = {}) {
  const focusables = () => [...main.querySelectorAll(FOCUSABLE)];
  const scrollers = () => [...main.querySelectorAll(".scroll")];
  const place = () => ({
    top: scrollY,
    inner: scrollers().map((box) => [box.scrollLeft, box.scrollTop]),
    focus: focusables().indexOf(document.activeElement),
  });
  const remember = () => {
    if (main.dataset.address === location.hash) history.replaceState(place(), "");
  };
  let shownName;
  async function show() {
    const asked = (state = read());
    const content = await draw();
    if (state !== asked) return;
    const focused = document.activeElement;
    const isNew = shownName !== undefined && shownName !== nameOf();
    const rows = main.querySelectorAll("a.step").length;
    const visited = history.state;
    const kept = visited ?? (isNew ? { top: 0, inner: [] } : place());
    const hadFocus = main.contains(focused);
    // Charts get their height later, and the page must not shrink under the reader meanwhile.
    main.style.minHeight = kept.top > 0 ? `${kept.top + innerHeight - main.offsetTop}px` : "";
    main.replaceChildren(...[content].flat(Infinity).filter(Boolean));
    shownName = nameOf();

    const candidates = [
      visited && focusables()[visited.focus],
      hadFocus && focused.id === "more" && main.querySelectorAll("a.step")[rows],
      hadFocus && !isNew && document.getElementById(focused.id),
      (hadFocus || isNew) && main,
    ];
    const isTyping = !hadFocus && focused?.matches("input");
    if (!isTyping) candidates.find(Boolean)?.focus({ preventScroll: true });
    if (document.activeElement.matches("input") && focused?.matches("input") && hadFocus) {
      document.activeElement.setSelectionRange(focused.selectionStart, focused.selectionEnd);
    }
    scrollers().forEach((box, at) => box.scrollTo(...(kept.inner[at] ?? [0, 0])));
    scrollTo(0, kept.top);
    main.dataset.address = location.hash;
  }
  history.scrollRestoration = "manual";
  // Browsers limit how often the history may be written, so scrolling is noted when it pauses.
  let timer;
  const soon = () => {
    clearTimeout(timer);
    timer = setTimeout(remember, 150);
  };
  for (const event of ["scroll", "focusin"]) addEventListener(event, soon, true);
  for (const event of ["click", "change", "beforeunload"]) addEventListener(event, remember, true);
  addEventListener("hashchange", show);
  return show();
}
