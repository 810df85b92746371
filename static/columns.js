// Choosing which Experiments stand side by side. The filters then compare only those. `hide` in the URL has the rest.
"use strict";

evalstand.columns = (section, rows) => {
  const { element, button, thousands } = evalstand;
  const heads = [...section.querySelectorAll("th.is-side")];
  if (heads.length < 3) return { apply() {}, follow() {}, shows: () => true };
  let hidden = "";
  let change;

  const hide = (some) => change({ hide: some.map((head) => head.textContent).join("|") });
  const boxes = heads.map(() => element("input", { type: "checkbox", onchange: () => hide(heads.filter((_, at) => !boxes[at].checked)) }));
  const title = element("summary", {});
  const choices = element(
    "div",
    { class: "filters" },
    heads.map((head, at) => element("label", {}, boxes[at], head.textContent)),
    button("All", () => hide([])),
    button("The first two", () => hide(heads.slice(2))),
  );
  section.querySelector(".toolbar").after(element("details", { class: "fold columns" }, title, choices));

  // As `_filters_keeping` in report/side_by_side.py does for every column.
  function filtersKeeping(cells) {
    const present = cells.filter(Boolean);
    const differ = (group) => present.some((cell) => cell[group] !== present[0][group]);
    const keeps = {
      disagree: differ("resultGroup"),
      outputs: differ("outputGroup"),
      none: present.length && present.every((cell) => ["fail", "error"].includes(cell.status) && !cell.value),
      unmeasured: cells.some((cell) => !cell || cell.value === null),
      all: true,
    };
    return Object.keys(keeps).filter((key) => keeps[key]).join(" ");
  }

  const shows = (at) => !heads[at].hidden;

  function apply() {
    heads.forEach((head, at) => {
      head.hidden = `|${hidden}|`.includes(`|${head.textContent}|`);
      boxes[at].checked = !head.hidden;
    });
    title.textContent = `Choose the columns (${heads.filter((head) => !head.hidden).length} of ${heads.length})`;
    if (!rows.length) return;
    for (const row of rows) row.filters = filtersKeeping(row.cells.filter((_, at) => shows(at)));
    for (const filter of section.querySelectorAll("[data-filter]")) {
      const count = rows.filter((row) => row.filters.includes(filter.dataset.filter)).length;
      filter.textContent = filter.textContent.replace(/\([\d,]+\)$/, `(${thousands(count)})`);
    }
  }

  function follow(view, narrow) {
    change = narrow;
    if (hidden === (view.hide ?? "")) return;
    hidden = view.hide ?? "";
    apply();
  }

  return { apply, follow, shows };
};
