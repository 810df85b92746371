// The rows of a Run's case table.
"use strict";

evalstand.cases = (section) => {
  const { element, status, shards } = evalstand;
  const scripts = JSON.parse(section.dataset.scripts);
  const rows = [];
  const cellOf = (row, field) => row[field] ?? row.cells[field];
  const SHARED = ["eval", "input", "expected"]; // by the repeats of a case

  async function saveCsv({ name, head }) {
    const line = (cells) => `${cells.map((cell) => (/[",\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell)).join(",")}\r\n`;
    const pieces = [line(head)];
    for (const shard of scripts) pieces.push((await shards.csvLines(shard, head)).map(line).join(""));
    evalstand.save(name, pieces);
  }
  const saver = section.querySelector("[data-csv]");
  saver.addEventListener("click", () => saveCsv(JSON.parse(saver.dataset.csv)).catch((fault) => (saver.textContent = fault.message)));

  return {
    rows,
    fits: shards.fits,
    valueOf: (row, field) => (`${field}_value` in row ? row[`${field}_value`] : cellOf(row, field)),
    nextFilter: (filter) => (filter === "failures" ? "" : "failures"),

    loadRows: (tell) =>
      shards.eachRows(scripts.filter((shard) => shard.start >= rows.length), (more) => {
        rows.push(...more);
        tell();
      }),

    async loadTexts(tell) {
      for (const shard of scripts) if (await shards.lengthen(shard)) tell();
    },

    keeps: (row, filter, cause) =>
      (!cause || row.causes.includes(cause)) &&
      (!filter || (filter === "failures" ? row.is_failure : filter === "flaky" ? row.is_flaky : row.status === filter)),

    drawRow(row, above, heads, link) {
      const follows = row.group !== null && row.group === above?.group;
      const content = (field) => {
        if (field === "status") return [status(row.status), row.marks && element("small", {}, row.marks)];
        if (field === "case") return [element("div", {}, link), !follows && row.group_note && element("small", {}, row.group_note)];
        return !(follows && SHARED.includes(field)) && element("div", {}, cellOf(row, field));
      };
      const cells = heads.map((head) => element("td", { class: head.className }, content(head.dataset.field)));
      return element("tr", { class: follows && "follows" }, cells);
    },

    async panel(row, heads) {
      const columns = heads.filter((head) => head.className === "is-custom").map((head) => head.textContent);
      return evalstand.attempt.all(row, await shards.details(row), columns);
    },
  };
};
