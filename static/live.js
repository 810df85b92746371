// What `view` adds to a page: what keeps it from being up to date, the Runs that are under way or were stopped, and
// the reader's place across a reload.
"use strict";

(() => {
  if (typeof evalstand === "undefined") return;
  const { element, button, status, thousands, values } = evalstand;
  const MOST_ROWS = 200; // of a Run under way, unless the reader asks for earlier ones
  const RETRY_MILLISECONDS = 1000;
  const TYPING_MILLISECONDS = 2000; // since the last key
  const served = document.currentScript.dataset;

  function notice(kind, title, text) {
    return element("div", { class: `notice ${kind}`, role: "alert" }, element("strong", {}, title), " ", text);
  }

  async function ask(path) {
    const response = await fetch(path);
    const answer = await response.json();
    if (!response.ok) throw new Error(answer.detail);
    return answer;
  }

  const offline = notice("offline", "Lost the server.", "This page may be out of date. It catches up when evalstand view is running again.");
  offline.hidden = true;
  const boxes = element("div", {});
  const top = element(
    "div",
    {},
    offline,
    served.problem && notice("problem", "The report is not up to date.", served.problem),
    served.stale && notice("stale", "Stale.", served.stale),
    boxes,
  );
  (document.querySelector(".content") ?? document.body).prepend(top);

  // One case, in a panel like that of a Run's page. It stands in for the page's own panel while it is open.

  const panel = element("section", { id: "attempt", "aria-label": "One case", tabindex: -1, hidden: "" });
  const ownPanel = document.getElementById("attempt");
  let opened = null; // its row and the titles of its Run's columns

  const lineOf = (row) => boxes.querySelector(`tr[data-locator="${row.locator}"]`);

  const step = (by) => lineOf(opened.row)?.[by > 0 ? "nextElementSibling" : "previousElementSibling"]?.click();
  const drawn = evalstand.panel(panel, { step, close: closeCase });

  function openCase(row, columns) {
    opened = { row, columns };
    const [run, slot] = [`-/runs/${row.run}`, row.locator.split(".")[1]];
    ownPanel?.replaceWith(panel);
    if (!panel.isConnected) document.body.append(panel);
    const shard = { json: `${run}/results/${slot}` };
    return drawn.show(row, async () => evalstand.attempt.all({ ...row, shard }, await ask(`/${run}/details/${slot}`), columns));
  }

  function closeCase() {
    if (!panel.isConnected) return;
    drawn.hide();
    if (ownPanel) panel.replaceWith(ownPanel);
    else panel.remove();
    lineOf(opened.row)?.querySelector("button").focus();
    opened = null;
  }

  const panelKeys = { j: () => step(1), k: () => step(-1), Escape: closeCase };
  function press(event) {
    if (!opened || evalstand.isTyping() || event.ctrlKey || event.metaKey || !Object.hasOwn(panelKeys, event.key)) return;
    event.stopPropagation(); // the page's own table has the same keys
    panelKeys[event.key]();
  }
  addEventListener("keydown", press, { capture: true });
  document.getElementById("cases")?.addEventListener("click", closeCase, { capture: true });

  // A Run's box: its progress, and its cases, newest first.

  class RunBox {
    constructor(run, isOpen) {
      this.run = run;
      this.mostRows = MOST_ROWS;
      this.fields = [
        ["case", "Case", "is-id"],
        ...(run.evals.length > 1 ? [["eval", "Eval", "is-id"]] : []),
        ["status", "Status", "is-status"],
        ["input", "Input", "is-value"],
        ["expected", "Expected", "is-value"],
        ["output", "Output", "is-value"],
        ["score", "Score", "is-number"],
        ["latency", "Latency", "is-number"],
        ["cost", "Cost", "is-number"],
        ...run.columns.map((title, at) => [at, title, "is-custom"]),
      ];
      const heads = this.fields.map(([, title, kind]) => element("th", { scope: "col", class: kind }, title));
      this.summary = element("summary", {});
      this.note = element("p", { hidden: "" });
      this.body = element("tbody", {});
      this.earlier = button("Show earlier cases", () => this.loadEarlier());
      this.table = element("div", { class: "scroll", tabindex: 0 }, element("table", {}, element("thead", {}, element("tr", {}, heads)), this.body), this.earlier);
      this.element = element("details", { class: "live" }, this.summary, this.note, this.table);
      this.element.open = (sessionStorage.getItem(run.id) ?? String(isOpen)) === "true";
      this.summary.addEventListener("click", () => sessionStorage.setItem(run.id, !this.element.open));
    }

    line(row) {
      const content = (field) => {
        if (field === "case") return element("button", { type: "button", title: row.case }, row.case);
        return field === "status" ? status(row.status) : element("div", {}, values.brief(row[field] ?? row.cells[field]));
      };
      const cells = this.fields.map(([field, , kind]) => element("td", { class: kind }, content(field)));
      return element("tr", { "data-locator": row.locator, onclick: () => openCase(row, this.run.columns) }, cells);
    }

    addNewest(rows) {
      this.body.prepend(...rows.slice(-this.mostRows).reverse().filter((row) => !lineOf(row)).map((row) => this.line(row)));
      while (this.body.children.length > this.mostRows) this.body.lastChild.remove();
    }

    async loadEarlier() {
      const rows = await ask(`/-/runs/${this.run.id}/cases/${this.body.children.length}`).catch(() => []);
      this.mostRows += rows.length;
      this.body.append(...rows.filter((row) => !lineOf(row)).map((row) => this.line(row)));
      this.showTable();
    }

    showTable() {
      this.table.hidden = !this.body.children.length;
      this.earlier.hidden = this.body.children.length >= this.run.done - this.run.carried;
    }

    showProgress(run, isStopped = false) {
      this.run = run;
      const { name, done, expected, counts, carried } = run;
      const count = `${thousands(done)} of ${thousands(expected)}`;
      this.summary.replaceChildren(
        element("strong", {}, name),
        element("span", { class: "provisional" }, isStopped ? `Stopped at ${count}` : "provisional"),
        element("progress", { value: done, max: expected, "aria-label": "Finished cases" }),
        isStopped ? "" : element("span", {}, count),
        ...Object.entries(counts).map(([kind, total]) => status(kind, `${thousands(total)} ${kind}`)),
        carried ? element("span", {}, `${thousands(carried)} carried`) : "",
      );
      this.showTable();
    }

    showStopped(resume) {
      const dismiss = () => {
        for (const [id, box] of stopped) {
          localStorage.setItem(id, "dismissed");
          box.element.remove();
        }
      };
      this.element.classList.add("stopped");
      this.note.hidden = false;
      this.note.append(
        "This run did not finish, so the report below leaves it out. To go on without repeating these cases, add --resume to its command: ",
        element("code", {}, resume),
        " ",
        button("Dismiss", dismiss),
      );
      this.showProgress(this.run, true);
      this.loadEarlier();
    }
  }

  const running = new Map(); // each box, by its Run's id
  const stopped = new Map();
  let arrived = []; // the cases since the last `run` event, which always follows its own
  let asked = 0;

  // A reload in the middle of a word would lose the keys that are pressed during it.
  let typedAt = -Infinity;
  addEventListener("input", () => (typedAt = performance.now()));
  function reloadAtRest() {
    if (performance.now() - typedAt > TYPING_MILLISECONDS) location.reload();
    else setTimeout(reloadAtRest, TYPING_MILLISECONDS / 4);
  }

  // Reload if the page has missed a change, and otherwise show the Runs that were stopped.
  async function catchUp() {
    const turn = ++asked;
    const state = await ask("/-/state").catch(() => null);
    if (!state || turn !== asked) return;
    if (state.version !== served.version) return reloadAtRest();
    const runs = state.stopped.filter((run) => !localStorage.getItem(run.id));
    for (const [id, box] of stopped) {
      if (runs.some((run) => run.id === id)) continue;
      box.element.remove();
      stopped.delete(id);
    }
    for (const run of runs.filter((each) => !stopped.has(each.id))) {
      const box = new RunBox(run, run === runs[0]);
      stopped.set(run.id, box);
      boxes.append(box.element);
      box.showStopped(state.resume);
    }
  }

  const handlers = {
    open() {
      for (const box of running.values()) box.element.remove();
      running.clear();
      arrived = [];
      failures = 0;
      offline.hidden = true;
      top.classList.remove("is-offline");
      catchUp();
    },
    case: (row) => arrived.push(row),
    run(run) {
      if (!running.has(run.id)) {
        running.set(run.id, new RunBox(run, true));
        boxes.append(running.get(run.id).element);
        if (stopped.size) catchUp(); // it may take a stopped one's place
      }
      const box = running.get(run.id);
      box.addNewest(arrived.filter((row) => row.run === run.id));
      arrived = [];
      box.showProgress(run);
    },
    lost() {
      for (const box of running.values()) box.body.replaceChildren(); // so that "Show earlier cases" leaves no gap
    },
    end({ id }) {
      running.get(id)?.element.remove();
      running.delete(id);
      catchUp();
    },
    error() {
      events.close();
      if (++failures > 1) {
        // Not at the first, which a browser also reports on leaving the page.
        offline.hidden = false;
        top.classList.add("is-offline");
      }
      setTimeout(listen, failures > 1 ? RETRY_MILLISECONDS : RETRY_MILLISECONDS / 4);
    },
  };

  // A browser opens only six connections to one server, so a tab that is out of sight gives up its own.
  let events;
  let failures = 0;
  function listen() {
    events?.close();
    if (document.hidden) return;
    events = new EventSource("/api/live");
    for (const [name, handle] of Object.entries(handlers)) events.addEventListener(name, (event) => handle(event.data && JSON.parse(event.data)));
  }
  document.addEventListener("visibilitychange", listen);
  listen();

  // The table's view is in the URL. The rest of the place is kept here, and restored as its elements appear.
  const folds = () => [...document.querySelectorAll("details:not(.live)")].filter((each) => !panel.contains(each));
  const searches = () => [...document.querySelectorAll("input[type=search]")];
  addEventListener("pagehide", () => {
    const open = folds().flatMap((each, at) => (each.open ? [at] : []));
    const panelY = document.getElementById("attempt")?.scrollTop;
    const field = document.activeElement;
    const typing = searches().includes(field) && { at: searches().indexOf(field), text: field.value, range: [field.selectionStart, field.selectionEnd] };
    sessionStorage.setItem("place", JSON.stringify({ href: location.href, y: scrollY - top.offsetHeight, isTop: !scrollY, open, panelY, opened, typing }));
  });
  const place = JSON.parse(sessionStorage.getItem("place"));
  if (place?.href !== location.href || performance.getEntriesByType("navigation")[0]?.type !== "reload") return;
  const field = place.typing && searches()[place.typing.at];
  if (field) {
    if (field.value !== place.typing.text) {
      field.value = place.typing.text;
      field.dispatchEvent(new Event("input"));
    }
    field.focus({ preventScroll: true });
    field.setSelectionRange(...place.typing.range);
  }
  function restore() {
    folds().forEach((each, at) => (each.open = place.open.includes(at)));
    scrollTo(0, place.isTop ? 0 : place.y + top.offsetHeight);
    document.getElementById("attempt")?.scrollTo(0, place.panelY);
  }
  const observer = new MutationObserver(restore);
  for (const each of document.querySelectorAll("#cases tbody, #attempt")) observer.observe(each, { childList: true });
  for (const name of ["wheel", "keydown", "pointerdown"]) addEventListener(name, () => observer.disconnect(), { once: true });
  restore();
  if (place.opened) openCase(place.opened.row, place.opened.columns).then(restore);
})();
