// A table of cases: search, filter, sort and paging over every row, and a panel for one. The view lives in the URL.
// `source` says what the rows are (cases.js, sides.js), and `signal` ends it when a single file turns the page.
"use strict";

evalstand.grid = (section, source, signal) => {
  const { element, thousands } = evalstand;
  const PAGE = 100;
  const REDRAW_MILLISECONDS = 400; // between drawings, while rows arrive
  const { rows } = source;
  const CLOSED = { id: "", eval: "", nth: "", case: "" };
  const NARROWING = ["q", "status", "sort", "hide"];
  const address = evalstand.address(arrive, signal);
  const panel = evalstand.panel(document.getElementById("attempt"), { step, close: () => change(CLOSED) });
  const search = section.querySelector("input");
  const heads = [...section.querySelectorAll("th")];
  const filters = [...section.querySelectorAll("[data-filter]")];
  const [count, , previous, next] = section.querySelector(".pager").children;
  const firstFilter = filters[0]?.dataset.filter ?? "";

  let view; // q, status, sort, page, and the name of the open case
  let query; // what q says
  let matching = [];
  let cursor = null; // the row that j and k move from
  let drawnCase;
  let { left } = address; // until that place is restored
  let loading = 0; // how many loads are under way
  let fault = null;
  let drawing = 0;
  let shownPage = 0;
  let drawnAt = -Infinity;
  const asked = new Set();
  const failed = new Map(); // how to start each load that has failed

  const filter = () => view.status || firstFilter;

  // A link names a case by its id, which holds when rows come and go. `nth` tells apart rows that have the same one.
  const withId = (id, name) => rows.filter((row) => row.case === id && (name === undefined || row.eval === name));
  const rowNamed = (name) => (name?.id === undefined ? undefined : withId(name.id, name.eval)[(name.nth ?? 1) - 1]);
  const openRow = () => rowNamed(view) ?? (/^\d+$/.test(view.case ?? "") ? rows[view.case] : undefined); // `case` is a row's number
  function namesOf(some) {
    const alike = new Map(some.map((row) => [row.case, []]));
    for (const row of rows) alike.get(row.case)?.push(row);
    return some.map((row) => {
      const before = alike.get(row.case).filter((each) => each.eval === row.eval).indexOf(row);
      return { id: row.case, eval: row.eval, nth: before ? before + 1 : "", case: "" };
    });
  }
  function moveCursor(row) {
    cursor = row;
    address.cursor = row.ordinal;
  }
  function open(row) {
    moveCursor(row);
    if (document.activeElement === search) search.blur();
    change(namesOf([row])[0]);
  }

  // Numbers before texts, c2 before c10, and null for what is unknown. A collator would take seconds at 100,000 rows.
  function sortKey(value) {
    if (typeof value !== "string") return value ?? null;
    if (value === "" || value === "-" || value === "!") return null;
    if (Number.isFinite(Number(value))) return Number(value);
    return value.slice(0, 80).toLowerCase().replace(/\d+/g, (digits) => String.fromCharCode(48 + Math.min(digits.length, 9)) + digits);
  }

  function sorted(chosen, field, sign) {
    const groups = evalstand.groupBy(chosen, (row) => sortKey(source.valueOf(row, field)));
    const keysOf = (type) => [...groups.keys()].filter((key) => typeof key === type);
    const keys = [...Float64Array.from(keysOf("number")).sort(), ...keysOf("string").sort()];
    if (sign < 0) keys.reverse();
    keys.push(null); // what is unknown is last in either direction
    const ordered = [];
    for (const key of keys) for (const row of groups.get(key) ?? []) ordered.push(row);
    return ordered;
  }

  function select() {
    query = evalstand.filter(view.q ?? "");
    const field = (view.sort ?? "").replace(/^-/, "");
    const kept = filter();
    if (!query.isEmpty || (field && source.sortsByTexts?.(field))) load("texts", source.loadTexts);
    if (query.namesFields) load("fields", source.loadFields);
    matching = rows.filter((row) => (query.isEmpty || query.keeps(source.fields(row))) && source.keeps(row, kept));
    if (heads.some((head) => head.dataset.field === field)) matching = sorted(matching, field, view.sort.startsWith("-") ? -1 : 1);
  }

  // `start(onMore)` loads a part of the source, and calls back as each piece of it arrives.
  async function load(what, start) {
    if (asked.has(what)) return;
    asked.add(what);
    loading++;
    let hasMore = false;
    await start(() => {
      hasMore = performance.now() - drawnAt < REDRAW_MILLISECONDS;
      if (!hasMore) refresh();
    }).catch((error) => {
      fault = error;
      failed.set(what, start);
    });
    loading--;
    if (hasMore) refresh();
    else draw();
  }

  function tryAgain() {
    const again = [...failed];
    fault = null;
    failed.clear();
    for (const [what, start] of again) {
      asked.delete(what);
      load(what, start);
    }
    draw();
  }

  function refresh() {
    select();
    draw();
    drawnAt = performance.now();
  }

  async function draw() {
    const turn = ++drawing;
    const opened = openRow();
    if (opened) moveCursor(opened);
    if (opened && view.case) return open(opened); // so that the address which is copied holds the id
    cursor ??= rows[address.cursor];
    const pages = Math.max(1, Math.ceil(matching.length / PAGE));
    const place = opened ? matching.indexOf(opened) : -1;
    const page = place >= 0 ? Math.floor(place / PAGE) : Math.min(Math.max(Math.floor(view.page) || 1, 1), pages) - 1;
    if (!loading || place >= 0) view.page = page ? String(page + 1) : "";
    shownPage = page;
    const shown = matching.slice(page * PAGE, (page + 1) * PAGE);
    if (source.prepare) {
      count.textContent = "Loading…";
      await source.prepare(opened ? [...shown, opened] : shown).catch((error) => (fault = error));
    }
    if (turn !== drawing || signal.aborted) return;
    const hadFocus = section.querySelector("tbody").contains(document.activeElement);
    const names = namesOf(shown);
    if (rows.length) section.querySelector("tbody").replaceChildren(...shown.map((row, at) => drawRow(row, shown[at - 1], names[at])));
    if (hadFocus) focusCursor();
    if (left && !loading) {
      if (document.activeElement === document.body) focusCursor();
      scrollTo(0, left.y ?? scrollY);
      left = null;
    }
    drawCount(page, shown.length, !opened && !loading && view.id);
    drawControls(page, pages);
    drawCase(opened);
  }

  function drawCount(page, size, lostId) {
    if (fault) return count.replaceChildren(...evalstand.tryAgain(fault, tryAgain));
    const [first, last, all] = [page * PAGE + 1, page * PAGE + size, matching.length].map(thousands);
    const whyNone = (!loading && query.problem()) || "No case fits";
    const counted = size ? `${first}–${last} of ${all}` : whyNone;
    count.textContent = loading ? `${counted}, loading more…` : counted;
    section.querySelector(".lost")?.remove();
    if (!lostId) return;
    section.prepend(element("p", { class: "notice lost", role: "alert" }, `The link names the case “${lostId}”, which is not in this table.`));
    section.scrollIntoView();
  }

  function drawRow(row, above, name) {
    const made = source.drawRow(row, above, heads, element("a", { href: address.of(name) }, row.case));
    query.highlight(made);
    made.dataset.row = row.ordinal;
    if (row === cursor) made.setAttribute("aria-current", "true");
    return made;
  }

  function drawControls(page, pages) {
    previous.hidden = next.hidden = pages === 1;
    previous.disabled = page === 0;
    next.disabled = page === pages - 1;
    source.showing?.(matching);
    for (const button of filters) button.setAttribute("aria-pressed", button.dataset.filter === filter());
    for (const head of heads) {
      const order = { [head.dataset.field]: "ascending", [`-${head.dataset.field}`]: "descending" }[view.sort];
      if (order) head.setAttribute("aria-sort", order);
      else head.removeAttribute("aria-sort");
    }
  }

  async function drawCase(row) {
    if (row === drawnCase) return;
    drawnCase = row;
    if (row) {
      section.querySelector("tr[aria-current]")?.scrollIntoView({ block: "nearest" });
      return panel.show(row, async () => query.highlight(await source.panel(row, heads)));
    }
    panel.hide();
    if (document.activeElement !== search) focusCursor();
  }

  const focusCursor = () => section.querySelector("tr[aria-current] a")?.focus();

  function change(changes) {
    left = null;
    address.change({ page: view.page ?? "", ...changes });
    follow();
  }

  // Shows the view that the address has, and says whether it wants other rows than before.
  function follow() {
    const before = view;
    if (address.view.cause) address.change({ cause: "", q: `cause:${address.view.cause}` }); // a link of an earlier release
    view = { ...address.view };
    if (search.value !== (view.q ?? "")) search.value = view.q ?? "";
    source.follow?.(view, narrow);
    const isChanged = NARROWING.some((name) => before?.[name] !== view[name]);
    if (isChanged) select();
    if (rows.length) draw();
    return isChanged;
  }

  function step(by) {
    const at = matching.indexOf(cursor);
    const index = Math.floor(at / PAGE) === shownPage ? at + by : shownPage * PAGE;
    if (!matching[index]) return;
    if (openRow()) return open(matching[index]);
    moveCursor(matching[index]);
    section.querySelector("tbody a")?.focus({ preventScroll: true }); // draw() moves it on to the cursor
    change({ page: index < PAGE ? "" : Math.floor(index / PAGE) + 1 });
  }

  const narrow = (changes) => change({ ...changes, ...CLOSED, page: "" });
  const choose = (key) => narrow({ status: key === firstFilter ? "" : key });
  search.addEventListener("input", () => narrow({ q: search.value }));
  for (const button of filters) button.addEventListener("click", () => choose(button.dataset.filter));
  for (const head of heads) {
    const { field } = head.dataset;
    head.addEventListener("click", () => narrow({ sort: { [field]: `-${field}`, [`-${field}`]: "" }[view.sort] ?? field }));
  }
  for (const button of [previous, next]) {
    button.addEventListener("click", () => {
      change({ ...CLOSED, page: shownPage + 1 + Number(button.dataset.step) });
      section.scrollIntoView();
    });
  }
  section.querySelector("tbody").addEventListener("click", (event) => {
    const row = event.target.closest("tr[data-row]");
    if (!row || event.ctrlKey || event.metaKey || (event.detail && !getSelection().isCollapsed)) return;
    event.preventDefault();
    open(rows[row.dataset.row]);
  });

  const keys = {
    j: () => step(1),
    k: () => step(-1),
    f: () => choose(source.nextFilter(filter(), filters.map((button) => button.dataset.filter))),
    "/": () => search.focus(),
    Escape: () => (openRow() ? change(CLOSED) : narrow({ q: "", status: "" })),
  };
  function press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target === search) {
      if (event.key === "Escape") narrow({ q: "" });
      if (event.key === "Escape" || event.key === "Enter") search.blur();
      if (event.key === "Enter") {
        event.preventDefault(); // or this press would also follow the link
        section.querySelector("tr[data-row] a")?.focus();
      }
    } else if (Object.hasOwn(keys, event.key) && !evalstand.isTyping()) {
      event.preventDefault();
      keys[event.key]();
    }
  }
  document.addEventListener("keydown", press, { signal });

  function arrive(isNewEntry) {
    const wasOpen = view && openRow();
    const page = view?.page ?? "";
    const isChanged = follow();
    if (isNewEntry && [...NARROWING, "page"].some((name) => view[name])) section.scrollIntoView();
    else if (!isNewEntry && wasOpen && !openRow() && !isChanged) change({ page }); // Back stays where j and k have led
  }

  section.querySelector(".toolbar").hidden = false;
  count.textContent = "Loading…";
  load("rows", source.loadRows);
  arrive(!left);
};
