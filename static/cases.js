// The rows of a Run's case table.
"use strict";

evalstand.cases = (section) => {
  const { element, status, thousands, shards, values } = evalstand;
  const scripts = JSON.parse(section.dataset.scripts);
  const rows = [];
  const titles = [...section.querySelectorAll("th.is-custom")].map((head) => head.textContent);
  const scoreOf = (row, field) => field.startsWith("score.") && shards.score(row, field.slice("score.".length));
  const cellOf = (row, field) => row[field] ?? row.cells[field] ?? scoreOf(row, field)[0];
  let shown = rows;
  const SHARED = ["eval", "input", "expected"]; // by the repeats of a case

  async function saveCsv(isAll) {
    const { name, head } = JSON.parse(saver.dataset.csv);
    const some = isAll || !isNarrowed() ? (await Promise.all(scripts.map(labelledRows))).flat() : shown;
    const line = (cells) => `${cells.map((cell) => (/[",\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell)).join(",")}\r\n`;
    evalstand.save(name, ["\ufeff", line(head), ...(await shards.csvLines(some, head)).map(line)]); // by that mark Excel knows UTF-8
  }
  const [saver, allSaver] = section.querySelectorAll("[data-csv], [data-all]");
  for (const button of [saver, allSaver]) {
    button.addEventListener("click", () => saveCsv(button === allSaver).catch((fault) => (button.textContent = fault.message)));
  }
  const isNarrowed = () => shown.length < rows.length || shown.some((row, at) => row !== rows[at]);

  function label(some, labels) {
    for (const row of some) if (labels[row.ordinal]) row.labelled = labels[row.ordinal];
    return some;
  }
  const labelledRows = async (shard) => label(await shards.rows(shard), await shards.labels(section.dataset.labels));

  const loadMore = (add) => async (onMore) => {
    for (const shard of scripts) if (await add(shard)) onMore();
  };

  return {
    rows,
    fields: (row) => [shards.fields(row, titles)],
    valueOf: (row, field) => (`${field}_value` in row ? row[`${field}_value`] : cellOf(row, field)),
    nextFilter: (filter) => (filter === "failures" ? "" : "failures"),

    async loadRows(onMore) {
      const labels = await shards.labels(section.dataset.labels);
      await shards.eachRows(scripts.filter((shard) => shard.start >= rows.length), (more) => {
        rows.push(...label(more, labels));
        onMore();
      });
    },

    loadTexts: loadMore(shards.lengthen),
    loadFields: loadMore(shards.addFields),

    keeps(row, filter) {
      if (filter === "failures") return row.is_failure;
      if (filter === "flaky") return row.is_flaky;
      return !filter || row.status === filter;
    },

    showing(matching) {
      shown = matching;
      allSaver.hidden = shown.length === rows.length;
      saver.textContent = allSaver.hidden ? "Save CSV" : `Save ${thousands(shown.length)} as CSV`;
    },

    drawRow(row, above, heads, link) {
      const follows = row.group !== null && row.group === above?.group;
      const groupNote = !follows && row.group_note;
      const marks = [row.marks, row.labelled?.mark].filter(Boolean).join(", ");
      const content = (field) => {
        if (field === "status") return [status(row.status), marks && element("small", {}, marks)];
        if (scoreOf(row, field)) return element("div", { class: scoreOf(row, field)[1] ?? false }, cellOf(row, field));
        if (field === "case") return [element("div", {}, link), groupNote && element("small", {}, groupNote)];
        if (follows && SHARED.includes(field)) return null;
        return element("div", {}, shards.TEXTS.includes(field) ? values.brief(row[field]) : cellOf(row, field));
      };
      const cells = heads.map((head) => element("td", { class: head.className }, content(head.dataset.field)));
      return element("tr", { class: follows && "follows" }, cells);
    },

    async panel(row) {
      return evalstand.attempt.all(row, await shards.details(row), titles);
    },
  };
};
