// The panel that shows one case: its header, a sign while its details load, and another try if they do not.
"use strict";

// `step(by)` and `close()` are what its buttons do.
evalstand.panel = (section, { step, close }) => {
  const { element, status } = evalstand;
  const SLOW_MILLISECONDS = 200;
  const button = (label, title, onclick) => evalstand.button(label, onclick, { title, "aria-label": title });
  let turn = 0;

  function fill(title, body) {
    const controls = [button("↑", "Previous case (k)", () => step(-1)), button("↓", "Next case (j)", () => step(1)), button("✕", "Close (Escape)", close)];
    section.replaceChildren(element("header", {}, title, controls), element("div", {}, body));
    section.hidden = false;
    section.scrollTop = 0;
    if (!evalstand.isTyping()) section.focus();
  }

  // `load()` promises the body. Says whether this row is still the one that is shown.
  async function show(row, load) {
    const mine = ++turn;
    const waiting = () => mine === turn && fill(element("p", { class: "loading", role: "status" }, `Loading ${row.case}…`));
    const timer = setTimeout(waiting, SLOW_MILLISECONDS);
    const body = await load().catch((fault) =>
      element("p", { class: "notice", role: "alert" }, evalstand.tryAgain(fault, () => show(row, load))),
    );
    clearTimeout(timer);
    if (mine === turn) fill([row.status && status(row.status), element("h2", { dir: "auto" }, row.case)], body);
    return mine === turn;
  }

  function hide() {
    turn++;
    section.hidden = true;
  }

  return { show, hide };
};
