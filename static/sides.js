// The rows of a table with a column for each Experiment or Run. Each cell points to a row of a Run's own table.
"use strict";

// `load` gives what report/side_by_side.py makes of a grid.
evalstand.sides = (section, load = () => evalstand.load(section.dataset.script)) => {
  const { element, status, shards, attempt, values } = evalstand;
  const rows = [];
  const chooser = evalstand.columns(section, rows);
  const isSide = (field) => /^\d+$/.test(field);
  const filled = (row) => row.cells.filter(Boolean);
  const textOf = (row, field) => row[field] ?? filled(row)[0]?.row?.[field] ?? "";
  let built;
  const build = () => load().then(({ runs, sides, ...columns }) => {
    const cellOf = ([number, ordinal, status, value, note, resultGroup, outputGroup]) => {
      const run = runs[number];
      return { run, ordinal, status, value, note, resultGroup, outputGroup, shard: run.scripts.findLast((shard) => shard.start <= ordinal), row: null };
    };
    columns.case.forEach((name, at) => {
      const cells = sides.map((side) => side[at] && cellOf(side[at]));
      rows.push({ ordinal: at, case: name, eval: columns.eval[at], filters: columns.filters[at], cells });
    });
    chooser.apply();
  });

  async function prepare(some) {
    const waiting = some.flatMap(filled).filter((cell) => cell.shard && !cell.row); // --keep leaves an old Run no shards
    const needed = [...new Set(waiting.map((cell) => cell.shard))];
    const loaded = new Map(await Promise.all(needed.map(async (shard) => [shard, await shards.rows(shard)])));
    const runs = [...new Set(waiting.map((cell) => cell.run))];
    const labels = new Map(await Promise.all(runs.map(async (run) => [run, await shards.labels(run.labels)])));
    for (const cell of waiting) {
      cell.row = loaded.get(cell.shard)[cell.ordinal - cell.shard.start];
      cell.row.labelled = labels.get(cell.run)[cell.ordinal];
    }
  }

  const loadMore = (add) => async (onMore) => {
    await built;
    await prepare(rows);
    onMore();
    for (const shard of new Set(rows.flatMap(filled).map((cell) => cell.shard))) if (shard && (await add(shard))) onMore();
  };

  return {
    rows,
    prepare,
    follow: chooser.follow,
    loadRows: (onMore) => (built = build()).then(onMore),
    keeps: (row, filter) => row.filters.includes(filter),
    fields: (row) => [{ case: [row.case], eval: [row.eval] }, ...filled(row).filter((cell) => cell.row).map((cell) => shards.fields(cell.row, cell.run.columns))],
    valueOf: (row, field) => (isSide(field) ? row.cells[field]?.value : textOf(row, field)),
    sortsByTexts: (field) => field === "input" || field === "expected",
    nextFilter: (filter, all) => all[(all.indexOf(filter) + 1) % all.length],

    loadTexts: loadMore(shards.lengthen),
    loadFields: loadMore(shards.addFields),

    drawRow(row, above, heads, link) {
      const content = (field) => {
        if (!isSide(field)) return element("div", {}, field === "case" ? link : values.brief(textOf(row, field)));
        const cell = row.cells[field];
        return [status(cell?.status ?? "not-recorded"), cell?.note && [" ", element("small", {}, cell.note)], element("div", {}, values.brief(cell?.row?.output))];
      };
      return element("tr", {}, heads.map((head) => element("td", { class: head.className, hidden: head.hidden }, content(head.dataset.field))));
    },

    async panel(row, heads) {
      await prepare([row]);
      const titles = heads.filter((head) => isSide(head.dataset.field)).map((head) => head.textContent);
      const present = filled(row).filter((cell) => cell.row);
      const details = new Map(await Promise.all(present.map(async (cell) => [cell, await shards.details(cell.row)])));
      const column = (cell, at) =>
        chooser.shows(at) &&
        element(
          "div",
          {},
          element("h3", {}, status(cell?.status ?? "not-recorded"), " ", titles[at], cell?.note && element("small", {}, cell.note)),
          cell && !cell.shard && element("p", { class: "note" }, "This report keeps only the figures of that Run."),
          details.has(cell) && [
            attempt.answer(cell.row, details.get(cell), cell.run.columns),
            element("p", {}, element("a", { href: evalstand.link(cell.run.page, `case=${cell.ordinal}`) }, "Its trace and log")),
          ],
        );
      const outputs = present.map((cell) => attempt.whole(cell.row, details.get(cell), "output"));
      return [
        present.length > 0 && attempt.question(present[0].row, details.get(present[0])),
        element("div", { class: "answers" }, row.cells.map(column)),
        titles.length === 2 && outputs.length === 2 && values.difference(`From ${titles[0]} to ${titles[1]}`, ...outputs),
      ];
    },
  };
};
