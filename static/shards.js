// Loading a Run's rows and details. They are classic scripts, because a page opened from disk cannot fetch.
"use strict";

(() => {
  const loads = new Map();

  // A load that fails is forgotten, so that it can be tried again.
  function once(key, make) {
    if (!loads.has(key)) {
      loads.set(key, make());
      loads.get(key).catch(() => loads.delete(key));
    }
    return loads.get(key);
  }

  evalstand.arrive = (data) => (document.currentScript.arrived = data);

  // A huge script only lists its parts, as site/parts.py describes.
  evalstand.load = async (path) => {
    const data = await loadScript(path);
    return data.parts ? JSON.parse((await Promise.all(data.parts.map(loadScript))).join("")) : data;
  };

  async function loadScript(path) {
    if (evalstand.isSingleFile) return JSON.parse(document.querySelector(`script[data-path="${path}"]`).textContent);
    const script = evalstand.element("script", { src: evalstand.link(path) });
    const advice = "If that goes on, reload the page, or copy the report's whole folder.";
    return new Promise((resolve, reject) => {
      script.addEventListener("load", () => resolve(script.arrived));
      script.addEventListener("error", () => reject(new Error(`${path} did not load. ${advice}`)));
      document.head.append(script);
    }).finally(() => script.remove());
  }

  const valueAt = (column, number) => (Array.isArray(column) ? column[number] : column.same);
  const onOneLine = (json) => json.replaceAll(",\n", ", \n").replace(/\n */g, "");

  // Returns a function that puts the entries of a table of texts back into data. site/texts.py describes the table.
  function restorer(texts) {
    function entry(number) {
      const found = texts[number];
      if (typeof found === "string") return found;
      return Array.isArray(found) ? entry(found[0]).slice(0, -1) + found[1] : restore(found.data);
    }
    function restore(value) {
      if (typeof value === "string") {
        if (value[0] !== "~") return value;
        if (value[1] === "l") return onOneLine(entry(value.slice(2)));
        return value[1] === "j" ? JSON.parse(entry(value.slice(2))) : entry(value.slice(1));
      }
      if (Array.isArray(value)) return value.map(restore);
      return value && typeof value === "object" ? Object.fromEntries(Object.entries(value).map(([key, each]) => [key, restore(each)])) : value;
    }
    return restore;
  }

  // The rows that a shard holds itself, each at its place in the shard. A row's details are in its `shard`, under the
  // ordinal `stored`, and `line` is its place among that shard's lines of CSV.
  const held = (shard) =>
    once(shard.rows, async () => {
      const data = await evalstand.load(shard.rows);
      const columns = Object.entries(restorer(data.texts)(data.rows));
      const fields = columns.map(([name, column]) => [name, Array.isArray(column) ? null : column.same]);
      const scores = restorer(data.texts)({ texts: data.scores, verdicts: data.verdicts });
      // A row has every field from the start, so that all rows keep one shape.
      const added = { shard, scores, at: 0, stored: 0, line: 0, carried: null, whole: null, fields: null };
      const model = Object.fromEntries([...fields, ...Object.entries(added)]);
      const own = Array.from({ length: data.count }, () => ({ ...model }));
      for (const [name, column] of columns) if (Array.isArray(column)) column.forEach((value, at) => (own[at][name] = value));
      const rows = [];
      let line = 0;
      for (const [at, row] of own.entries()) {
        row.at = at;
        row.stored = row.ordinal;
        if (row.locator) row.line = line++;
        rows[row.ordinal - shard.start] = row;
      }
      return { rows, texts: data.texts, carried: data.carried ?? [], groups: data.groups ?? {} };
    });

  // A carried row is a copy of its origin's, with what differs in this Run.
  async function carriedRows(pointer) {
    const origin = (await held(pointer.origin_shard)).rows;
    const rows = [];
    for (const [start, originStart, count] of pointer.stretches) {
      for (let step = 0; step < count; step++) {
        const row = { ...origin[originStart + step - pointer.origin_shard.start], ordinal: start + step, group: null, group_note: "", is_flaky: false };
        row.carried = { pointer, number: rows.length };
        row.marks = row.marks ? `${row.marks}, ${pointer.mark}` : pointer.mark;
        row.cells = pointer.cells.map((at) => row.cells[at] ?? "");
        for (const [name, column] of Object.entries(pointer.rows)) row[name] = valueAt(column, rows.length);
        rows.push(row);
      }
    }
    return rows;
  }

  const rows = (shard) =>
    once(`all ${shard.rows}`, async () => {
      const { rows: own, carried, groups } = await held(shard);
      const all = own.slice();
      for (const row of (await Promise.all(carried.map(carriedRows))).flat()) all[row.ordinal - shard.start] = row;
      for (const [name, column] of Object.entries(groups)) column.forEach((value, at) => (all[at][name] = value));
      return all;
    });

  // What a shard's second script says of one of its rows.
  async function loadDetails(shard) {
    const [{ texts }, data] = await Promise.all([held(shard), evalstand.load(shard.details)]);
    const restore = restorer([...texts, ...data.texts]);
    return {
      of: (row) => restore(data.cases[row.stored] ?? {}),
      text: (row, field) => restore(data.cases[row.stored]?.[field] ?? "") || row[field],
      fields(row) {
        const fields = {};
        for (const name in data.fields) {
          const values = valueAt(data.fields[name], row.line);
          if (values) fields[name] = restore(values);
        }
        return fields;
      },
      cell: (row, name) => (Object.hasOwn(data.csv, name) ? restore(valueAt(data.csv[name], row.line)) : ""),
    };
  }

  // Calls back with each of some rows and its shard's details. Those are large, so they are not kept.
  async function withDetails(some, take) {
    for (const [shard, together] of evalstand.groupBy(some, (row) => row.shard)) {
      const details = await loadDetails(shard);
      for (const row of together) take(row, details);
    }
  }

  async function details(row) {
    if (!row.locator) return {};
    const found = (await once(row.shard.details, () => loadDetails(row.shard))).of(row);
    const pointer = row.carried?.pointer;
    return pointer ? { ...found, origin: pointer.page, notes: [...(found.notes ?? []), pointer.note] } : found;
  }

  const TEXTS = ["input", "expected", "output"];

  evalstand.shards = {
    TEXTS,
    rows,
    details,

    // People's labels of a Run's results, by the ordinal.
    labels: async (path) => (path ? once(path, () => evalstand.load(path)) : {}),

    // What a scorer's column shows of a row, and its verdict.
    score: ({ scores, at }, name) => (Object.hasOwn(scores.texts, name) ? [valueAt(scores.texts[name], at), valueAt(scores.verdicts[name], at)] : []),

    // The cells that `export` writes for some rows, under the names in `head`.
    async csvLines(some, head) {
      const results = some.filter((row) => row.locator);
      const lines = new Map();
      await withDetails(results, (row, { cell }) => {
        const changed = { ...row.carried?.pointer.csv };
        for (const name in row.labelled?.csv) changed[name] = { same: row.labelled.csv[name] };
        lines.set(row, head.map((name) => (Object.hasOwn(changed, name) ? valueAt(changed[name], row.carried?.number) : cell(row, name))));
      });
      return results.map((row) => lines.get(row));
    },

    // Calls back with each shard's rows, in order.
    async eachRows(shards, take) {
      for (const [number, shard] of shards.entries()) {
        for (const ahead of shards.slice(number, number + 4)) rows(ahead).catch(() => {});
        take(await rows(shard));
      }
    },

    // A row holds the start of a long text. This adds the `whole`, for search, and says whether there was any.
    lengthen: (shard) =>
      once(`whole ${shard.rows}`, async () => {
        const clipped = (await rows(shard)).filter((row) => TEXTS.some((field) => row[field].endsWith("…")));
        await withDetails(clipped, (row, { text }) => (row.whole = Object.fromEntries(TEXTS.map((field) => [field, text(row, field)]))));
        return clipped.length > 0;
      }),

    // Adds the `fields` that only a filter needs, such as the metadata.
    addFields: (shard) =>
      once(`fields ${shard.rows}`, async () => {
        const results = (await rows(shard)).filter((row) => row.locator);
        await withDetails(results, (row, { fields }) => (row.fields = fields(row)));
        return true;
      }),

    // What a row is filtered by, as `fields_of` in report/filters.py gives it. `titles` are those of its cells.
    fields(row, titles) {
      const id = row.group === null ? row.case : row.case.replace(/#\d+$/, "");
      if (!row.locator) return { case: [id], eval: [row.eval], status: [row.status] };
      // It runs for every row at each key, so each field is named: one that is looked up by a variable is much slower.
      const { input, expected, output } = row.whole ?? row;
      const fields = { case: [id], eval: [row.eval], status: [row.status], input: [input], expected: [expected], output: [output] };
      if (row.status === "error") [fields.error, fields.output] = [fields.output, [""]]; // a row shows one for the other
      if (row.score_value !== null) fields.score = [row.score_value];
      if (row.latency_value !== null) fields.latency = [row.latency_value];
      if (row.cost_value !== null) fields.cost = [row.cost_value];
      row.cells.forEach((cell, at) => cell && (fields[`column.${titles[at]}`] = [cell]));
      return Object.assign(fields, row.fields, row.labelled?.fields);
    },
  };
})();
