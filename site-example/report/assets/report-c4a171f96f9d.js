// Making elements, links and counts. A string child is always text, never markup.
"use strict";

const evalstand = {};

evalstand.element = (tag, attributes, ...children) => {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else if (value !== false) made.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) made.append(child);
  return made;
};

evalstand.button = (label, onclick, attributes = {}) => evalstand.element("button", { type: "button", onclick, ...attributes }, label);

evalstand.status = (name, text = name) => evalstand.element("span", { class: `status ${name}` }, text);

evalstand.thousands = (number) => number.toLocaleString("en");

evalstand.plural = (count, noun) => `${evalstand.thousands(count)} ${noun}${count === 1 ? "" : "s"}`;

// A Map from each key to the items that have it, in their order.
evalstand.groupBy = (items, keyOf) => {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
};

evalstand.isTyping = () => document.activeElement?.matches("textarea, select, input:not([type=checkbox], [type=radio], [type=button])");

// What stands in place of something that did not load.
evalstand.tryAgain = (fault, onclick) => [`${fault.message} `, evalstand.button("Try again", onclick)];

evalstand.isSingleFile = "first" in document.body.dataset;

// From the site's root. In a single file, the page is part of the fragment.
evalstand.link = (path, fragment = "") =>
  evalstand.isSingleFile
    ? `#at=${path}${fragment && `&${fragment}`}`
    : `${document.body.dataset.root}${path}${fragment && `#${fragment}`}`;

evalstand.save = (name, pieces) => {
  const href = URL.createObjectURL(new Blob(pieces, { type: "application/octet-stream" }));
  evalstand.element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
};

// The filter language, as in `tier:critical recall<0.5 "a phrase"`. It follows report/filters.py, which explains it.
"use strict";

(() => {
  const TEXTS = ["input", "expected", "output", "error", "reason"];
  const SEARCHED = new Set(["case", "input", "expected", "output", "error"]);
  const OWN_FIELDS = [...TEXTS, "case", "eval", "status", "score", "latency", "cost", "tokens", "cause", "label", "tag"];
  const PREFIXES = ["", "score.", "column.", "metadata."];
  const ORDERS = { "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b };

  const QUOTED = String.raw`"(?:[^"\\]|\\[\s\S])*"?|“[^”]*”?|'[^']*'(?!\S)`;
  const NAME = String.raw`[A-Za-z_\u00c0-\u1fff\u3040-\ud7ff][-A-Za-z0-9_.@\u00c0-\u1fff\u3040-\ud7ff]*`;
  const TERM = new RegExp(String.raw`(-(?![-0-9.\s]|$))?(?:(${QUOTED}|${NAME})(:(?!//)|\s*(?:[<>!=]=|[<>=]))\s*)?(${QUOTED}|\S+)`, "g");
  const NUMBER = /^\$?([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)(%|ms|s|)$/;
  const AS_TEXT = "To look for that text, put it in quotes.";

  function numberIn(value) {
    if (typeof value !== "string") return value;
    const found = NUMBER.exec(value.trim().toLowerCase());
    if (!found) return null;
    const [, digits, unit] = found;
    if (unit === "%") return digits / 100;
    return unit === "s" ? digits * 1000 : Number(digits);
  }

  const onOneLine = (text) => text.trim().replace(/\s+/g, " ").replace(/(?<=[[{]) | (?=[\]}])/g, "");

  function unquoted(text) {
    if (text[0] === '"') return text.replace(/\\(["\\])|"/g, "$1");
    if (text[0] === "“") return text.slice(1).replace(/”$/, "");
    return text.length > 1 && text[0] === "'" && text.at(-1) === "'" ? text.slice(1, -1) : text;
  }

  // Returns a function that gives a case's values of the field that a name means, or undefined if it has none.
  function reader(name) {
    const prefixes = OWN_FIELDS.includes(name) && name !== "label" && name !== "tag" ? [""] : PREFIXES;
    const keys = prefixes.map((prefix) => prefix + name);
    const lowered = keys.map((key) => key.toLowerCase());
    return (fields) => {
      for (const key of keys) if (Object.hasOwn(fields, key)) return fields[key];
      for (const key of lowered) for (const had in fields) if (had.toLowerCase() === key) return fields[had];
    };
  }

  function isInSearched(fields, fits) {
    for (const name in fields) if ((SEARCHED.has(name) || name.startsWith("column.")) && fields[name].some(fits)) return true;
    return false;
  }

  function termOf([whole, minus, name = "", spaced = "", typed]) {
    const [field, sign, exact] = [name && unquoted(name), spaced.trim(), onOneLine(unquoted(typed))];
    const [number, lowered, order] = [numberIn(exact), exact.toLowerCase(), ORDERS[sign]];
    const isExact = ["=", "==", "!="].includes(sign);
    const isAny = sign === ":" && typed === "*";
    const isPart = !field || (sign === ":" && TEXTS.includes(field.toLowerCase()));
    const isNegated = Boolean(minus) !== (sign === "!=");
    const isPhrase = lowered.includes(" ");
    const isIn = (text) => (isPhrase ? onOneLine(text) : text).toLowerCase().includes(lowered);
    function fits(value) {
      if (isAny) return value !== "";
      if (order) return numberIn(value) !== null && order(numberIn(value), number);
      if (typeof value !== "string") return value === number;
      if (isExact) return onOneLine(value) === exact;
      if (isPart) return isIn(value) || (value.includes("\\") && isIn(evalstand.values.unescaped(value)));
      return onOneLine(value).toLowerCase() === lowered || (number !== null && numberIn(value) === number);
    }
    const read = reader(field);
    const term = {
      field,
      isKnown: !field || OWN_FIELDS.includes(field.toLowerCase()),
      fault: order && number === null && `${whole} needs a number after ${sign}, such as 0.5. ${AS_TEXT}`,
      sought: isPart && !isAny && !isNegated && exact,
      // A row of several Runs has the fields of each, and a term looks in them all.
      holds(sides) {
        if (!field) return sides.some((fields) => isInSearched(fields, fits)) !== isNegated;
        const values = sides.map(read).filter(Boolean);
        term.isKnown ||= values.length > 0;
        return values.some((each) => each.some(fits)) !== isNegated;
      },
    };
    return term;
  }

  // Wraps each match in some element's texts in <mark>.
  function highlight(root, pattern) {
    for (const folded of [root, ...root.querySelectorAll(".folded")]) folded.seek?.(pattern, (part) => highlight(part, pattern));
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    const texts = [];
    while (walker.nextNode()) texts.push(walker.currentNode);
    for (const text of texts) {
      const parts = text.data.split(pattern, 2001); // the matches are at the odd places
      if (parts.length === 1 || text.parentElement.closest("mark, button, h3, small, textarea, .status, .facts, .is-number")) continue;
      parts[parts.length - 1] += text.data.slice(parts.join("").length);
      const marked = parts.map((part, at) => (at % 2 ? evalstand.element("mark", {}, part) : part));
      text.replaceWith(...marked);
    }
  }

  evalstand.filter = (text) => {
    const clauses = [];
    let isAlternative = false;
    for (const found of text.matchAll(TERM)) {
      const word = clauses.at(-1)?.at(-1).field ? found[0].toUpperCase() : found[0];
      if (clauses.length && (word === "AND" || word === "OR")) {
        isAlternative = word === "OR";
        continue;
      }
      if (isAlternative) clauses.at(-1).push(termOf(found));
      else clauses.push([termOf(found)]);
      isAlternative = false;
    }
    const terms = clauses.flat();
    const fault = terms.find((term) => term.fault)?.fault;
    const sought = terms.filter((term) => term.sought).map((term) => term.sought.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replaceAll(" ", "\\s+"));
    const pattern = sought.length > 0 && new RegExp(`(${sought.join("|")})`, "i");
    return {
      isEmpty: !terms.length,
      namesFields: terms.some((term) => term.field),
      keeps(sides) {
        for (const term of terms) if (!term.isKnown) term.holds(sides);
        return !fault && clauses.every((clause) => clause.some((term) => term.holds(sides)));
      },
      // What is wrong with it, once it has been tried on every case.
      problem() {
        const unknown = terms.find((term) => !term.isKnown);
        return fault ?? (unknown && `No case has the field “${unknown.field}”. ${AS_TEXT}`);
      },
      // Marks the matches in an element, or in nested lists of them, and returns that.
      highlight(content) {
        for (const root of pattern ? [content].flat(Infinity) : []) if (root instanceof Element) highlight(root, pattern);
        return content;
      },
    };
  };
})();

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

// One text in the forms that suit it: raw, a chat, JSON, Markdown, or its difference from another. A long one is folded.
"use strict";

(() => {
  const { element, button, thousands } = evalstand;
  const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[^\s"{}[\],:]+|\{\s*\}|\[\s*\]|[{}[\],:]/g;
  const WORD = /[\p{L}\p{N}_]+|\s+|[^]/gu;
  const MOST_WORDS = 2000; // on each side, between their common start and end
  const MOST_COMPARED = 200_000; // characters
  const FENCED = /^(```\w*\n)([^]*)(\n```)$/;
  const HIDDEN = /[\0-\b\v-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]/gu; // as `visible` in report/formatting.py
  const FOLDED_START = /^(?:[^\n]{0,100}\n?){1,30}/u; // about thirty lines on a screen
  const ESCAPES = /(?:\\u[0-9a-fA-F]{4}|\\["\\/nrt])+/g;
  const SAID = /"(role|content|text)": "((?:[^"\\]|\\.)*)/g;
  const MEDIA_TYPE = /image|audio|file|document/; // of a part of a message
  const MEDIA_LABEL = /\[(?:image|audio|file) \d+\]/; // as base/media.py leaves it
  const PIECE = 2_000_000; // characters that one press unfolds
  let preferred = null; // the form that the reader chose last

  const part = (title, ...controls) => element("div", { class: "part" }, element("h3", {}, title), controls);

  const visible = (text) =>
    text.replaceAll("\r\n", "\n").replace(HIDDEN, (hidden) => `\\u${hidden.charCodeAt(0).toString(16).padStart(4, "0")}`);

  // Only the start of a long text is drawn until the reader asks, and the rest then scrolls in a box of its own.
  // `paint` turns some of the text into nodes.
  function block(text, kind = false, paint = (some) => some) {
    const start = text.slice(0, 7000).match(FOLDED_START)[0];
    if (text.length < start.length * 1.3 + 1) return element("pre", { class: kind }, paint(text));
    const pre = element("pre", { class: kind, tabindex: 0 });
    const toggle = button("", () => draw(shown < text.length ? shown + PIECE : start.length));
    const save = button("Save", () => evalstand.save("text.txt", [text]));
    const folded = element("div", { class: "folded" }, pre, element("div", { class: "unfold" }, toggle, save));
    let [shown, sought] = [0, null];
    function draw(length) {
      shown = length;
      const rest = text.length - shown;
      const match = rest > 0 && sought ? text.slice(shown).search(sought.pattern) : -1;
      const around = match >= 0 && `\n…\n${text.slice(shown + Math.max(match - 150, 0), shown + match + 250)}`;
      pre.replaceChildren();
      for (const piece of [paint(text.slice(0, shown)), around, rest > 0 && "…"].flat()) if (piece) pre.append(piece);
      sought?.mark(pre);
      pre.classList.toggle("tall", shown > start.length);
      const howMuch = rest > PIECE ? "more of the" : "all";
      toggle.textContent = rest > 0 ? `Show ${howMuch} ${thousands(text.length)} characters` : "Fold";
    }
    // A search shows its first match that the fold would hide.
    folded.seek = (pattern, mark) => {
      sought = { pattern, mark };
      draw(shown);
    };
    draw(start.length);
    return folded;
  }

  function parsed(text) {
    try {
      return /^\s*[[{]/.test(text) ? JSON.parse(text) : null;
    } catch {
      return null;
    }
  }

  // Token by token, because parsing would round a large number and drop a repeated key. A string shows the characters
  // that its escapes stand for, and so does JSON that is inside one.
  function laidOut(json, depth = 0) {
    const newLine = (by = 0) => `\n${"  ".repeat(Math.min((depth += by), 40))}`;
    const pieces = json.match(JSON_TOKEN).map((token) => {
      if (token === "{" || token === "[") return token + newLine(1);
      if (token === "}" || token === "]") return newLine(-1) + token;
      if (token === "," || token === ":") return token + (token === "," ? newLine() : " ");
      if (!token.includes("\\")) return token;
      const meant = JSON.parse(token);
      return `"${parsed(meant) ? laidOut(meant, depth) : visible(meant).replaceAll("\n", `${newLine()}  `)}"`;
    });
    return pieces.join("");
  }

  const withKeys = (json) => json.split(/(^ *"[^"\n]*"(?=: ))/m).map((piece, at) => (at % 2 ? element("span", { class: "key" }, piece) : piece));

  // A code fence around it stays, since that is often why a case fails.
  function asJson(text) {
    const [, before = "", json = text, after = ""] = text.trim().match(FENCED) ?? [];
    return parsed(json) && block(before + laidOut(json) + after, false, withKeys);
  }

  const readable = (text, kind) => asJson(text) ?? block(text, kind);
  const message = ([role, content]) =>
    element("div", { class: "message", "data-role": role }, element("small", {}, role), readable(content));

  // A list of messages, or an object that has one under "messages". Whatever else they hold is shown as JSON.
  function asChat(text) {
    const data = text.includes('"role"') && parsed(text);
    const { messages, ...others } = Array.isArray(data) ? { messages: data } : data || {};
    if (!Array.isArray(messages) || !messages.length || !messages.every((each) => typeof each?.role === "string")) return null;
    const shown = (value) => (typeof value === "string" ? value : laidOut(JSON.stringify(value)));
    function partText(part) {
      if (part?.type === "text") return shown(part.text ?? part);
      const label = MEDIA_TYPE.test(part?.type) && JSON.stringify(part).match(MEDIA_LABEL);
      return label ? label[0] : shown(part);
    }
    const said = ({ role, content, ...rest }) => {
      const parts = [content ?? []].flat().map(partText);
      return [role, [...parts, ...Object.entries(rest).map(([name, value]) => `${name}: ${shown(value)}`)].join("\n")];
    };
    const all = [...Object.entries(others).map(([name, value]) => [name, shown(value)]), ...messages.map(said)];
    return element("div", { class: "chat" }, all.map((pair) => message(pair.map(visible))));
  }

  // Each word of two lists under its tag: "span" if it is in their longest common subsequence, or else "del" or "ins".
  function* taggedWords(before, after) {
    const common = Array.from({ length: before.length + 1 }, () => new Uint16Array(after.length + 1)); // from i and j on
    for (let i = before.length - 1; i >= 0; i--) {
      for (let j = after.length - 1; j >= 0; j--) {
        common[i][j] = before[i] === after[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
      }
    }
    let [i, j] = [0, 0];
    while (i < before.length || j < after.length) {
      if (before[i] === after[j]) {
        yield ["span", before[i++]];
        j++;
      } else if (j === after.length || (i < before.length && common[i + 1][j] >= common[i][j + 1])) {
        yield ["del", before[i++]];
      } else {
        yield ["ins", after[j++]];
      }
    }
  }

  // Word by word. Null unless they differ, and at least half of the longer is shared.
  function difference(before, after) {
    if (!before || !after || before === after || before.length + after.length > MOST_COMPARED) return null;
    const [a, b] = [before.match(WORD), after.match(WORD)];
    let [start, end] = [0, 0];
    while (start < a.length && a[start] === b[start]) start++;
    while (end < Math.min(a.length, b.length) - start && a.at(-1 - end) === b.at(-1 - end)) end++;
    const [x, y] = [a.slice(start, a.length - end), b.slice(start, b.length - end)];
    if (Math.max(x.length, y.length) > MOST_WORDS) return null;
    const stretches = [["span", a.slice(0, start).join("")]];
    for (const [tag, words] of [...taggedWords(x, y), ["span", a.slice(a.length - end).join("")]]) {
      if (stretches.at(-1)[0] === tag) stretches.at(-1)[1] += words;
      else stretches.push([tag, words]);
    }
    const solid = (text) => text.replace(/\s/g, "").length;
    const shared = solid(stretches.map(([tag, text]) => (tag === "span" ? text : "")).join(""));
    if (shared * 2 < Math.max(solid(before), solid(after))) return null;
    return element("pre", { class: "difference tall", tabindex: 0 }, stretches.map(([tag, text]) => element(tag, {}, text)));
  }

  // As `unescaped` in report/formatting.py.
  const unescaped = (text) => (text.includes("\\") ? text.replace(ESCAPES, (escapes) => JSON.parse(`"${escapes}"`)) : text);

  // The start of a text, for a table's cell. It may stop anywhere, so it cannot be parsed.
  function brief(text = "") {
    if (!/^\s*(```\w*\s*)?[[{]/.test(text)) return text;
    const said = /^\[\s*\{\s*"role": /.test(text) ? [...text.matchAll(SAID)] : [];
    return visible(unescaped(said.map(([, key, value]) => (key === "role" ? `${value}:` : value)).join(" ") || text));
  }

  evalstand.values = {
    part,
    unescaped,
    brief,
    message,
    block,
    readable,
    text: (title, content, kind = false) => (content ? [part(title), readable(content, kind)] : []),

    difference(title, before, after) {
      const shown = difference(before, after);
      return shown ? [part(title), shown] : [];
    },

    // `html` is the builder's own rendering of Markdown, and the only markup that is ever inserted. It is never the
    // first form, since it would turn 3*4*5 into 345.
    value(title, raw, html) {
      if (!raw) return [];
      const views = { Chat: asChat(raw), JSON: asJson(raw), Raw: block(raw), Markdown: html && element("div", { class: "markdown tall", tabindex: 0 }) };
      if (html) views.Markdown.innerHTML = html;
      const offered = Object.entries(views).filter(([, view]) => view);
      if (offered.length === 1) return [part(title), views.Raw];
      const buttons = offered.map(([name]) => button(name, () => choose(name)));
      function choose(wanted) {
        preferred = wanted;
        const chosen = Math.max(offered.findIndex(([name]) => name === wanted), 0);
        offered.forEach(([, view], at) => (view.hidden = at !== chosen));
        buttons.forEach((each, at) => each.setAttribute("aria-pressed", at === chosen));
      }
      choose(preferred);
      return [part(title, buttons), offered.map(([, view]) => view)];
    },
  };
})();

// What an agent did: its conversation, its commands, the files that it changed, and those that were attached.
"use strict";

(() => {
  const { element, button, values } = evalstand;
  const { part, message } = values;
  const KINDS = { "+": "ins", "-": "del", "@": "small" };

  function command({ line, facts, failed, streams }) {
    const summary = element("summary", {}, element("code", {}, `$ ${line}`), element("small", {}, facts));
    return element("details", { class: failed ? "command failed" : "command" }, summary, streams.map(message));
  }

  function change([title, patch]) {
    const lines = (some) => some.split(/(?<=\n)/).map((line) => element(KINDS[line[0]] ?? "span", {}, line));
    return [element("h4", {}, title), patch && values.block(patch, "difference patch", lines)];
  }

  // Never under its own media type, so that the browser saves it and does not run it.
  function file({ name, facts, data, image, audio }) {
    const download = () => evalstand.save(name, [Uint8Array.from(atob(data), (each) => each.charCodeAt(0))]);
    return element(
      "figure",
      { class: "file" },
      element("figcaption", {}, element("strong", {}, name), element("small", {}, facts), button("Download", download)),
      image && element("img", { src: `data:${image};base64,${data}`, alt: name }),
      audio && element("audio", { src: `data:${audio};base64,${data}`, controls: "", "aria-label": name }),
    );
  }

  evalstand.evidence = {
    file,
    conversation: ({ conversation }) => conversation && [part("Conversation"), element("div", { class: "chat" }, conversation.map(message))],
    work: ({ commands, diff, files }) => [
      commands && [part("Commands"), commands.map(command)],
      diff && [part("Changed files"), diff.map(change)],
      files && [part("Attached"), files.map(file)],
    ],
  };
})();

// What the panel shows of one Attempt. Every figure arrives formatted.
"use strict";

(() => {
  const { element, status, values, evidence } = evalstand;
  const { part, text, message } = values;

  const whole = (row, details, name) => details[name] ?? row[name];
  const field = (title, row, details, name) => [
    ...values.value(title, whole(row, details, name), details[`${name}_html`]),
    ...(details.media?.[name] ?? []).map(evidence.file),
  ];

  function score([name, verdict, figure, reason, metadata, place, source]) {
    return element(
      "div",
      { class: "score" },
      element("div", {}, status(verdict), element("strong", {}, name), element("span", {}, figure)),
      place && element("pre", { class: "source" }, element("small", {}, place), source),
      reason && values.block(reason, "reason"),
      metadata && element("details", {}, element("summary", {}, "Metadata"), values.readable(metadata)),
    );
  }

  function node(each, deepest) {
    const name = element("span", { class: "name" }, each.name, each.facts && element("small", {}, each.facts));
    const bar = element("span", {});
    name.style.paddingLeft = `min(${each.depth * 16}px, ${(each.depth / deepest) * 45}%)`; // the name keeps over half the room
    bar.style.marginLeft = `${each.start * 100}%`;
    bar.style.width = `${each.length * 100}%`;
    const parts = ["input", "output", "error"].filter((name) => each[name]);
    return element(
      "details",
      { class: each.error ? "node failed" : "node" },
      element("summary", {}, name, element("span", { class: "track" }, bar), element("span", { class: "is-number" }, each.duration)),
      parts.map((name) => (Array.isArray(each[name]) ? each[name] : [[name, each[name]]]).map(message)),
      !parts.length && element("small", {}, "No input or output was traced."),
    );
  }

  function trace(steps) {
    const deepest = steps.reduce((most, each) => Math.max(most, each.depth), 1);
    return steps.map((each) => node(each, deepest));
  }

  function facts(row, details, columns) {
    const all = [row.eval, `score ${row.score}`, `latency ${row.latency}`, `cost ${row.cost}`, details.tokens && `tokens ${details.tokens}`];
    all.push(...row.cells.map((cell, at) => cell && `${columns[at]} ${cell}`), row.locator);
    return [
      element("ul", { class: "facts" }, all.filter(Boolean).map((fact) => element("li", {}, fact))),
      details.notes && element("div", { class: "notice" }, details.notes.map((note) => element("div", {}, note))),
      details.origin && element("p", {}, element("a", { href: evalstand.link(details.origin) }, "Open the Run that executed it")),
    ];
  }

  const question = (row, details) => [field("Input", row, details, "input"), field("Expected", row, details, "expected")];

  function output(row, details) {
    const shown = field("Output", row, details, "output");
    return shown.length || details.error || details.scores_only ? shown : [part("Output"), element("p", { class: "note" }, "The output is empty.")];
  }

  const scores = (details) => details.scores && [part("Scores"), details.scores.map(score)];

  function label({ label, scorer, by, note, tags }) {
    const about = [scorer && `of ${scorer}`, by && `by ${by}`, tags.join(", ")].filter(Boolean).join(" · ");
    const verdict = status(label === "unsure" ? "unmeasured" : label, label);
    return element("div", { class: "score" }, element("div", {}, verdict, element("span", {}, about)), note && element("p", { dir: "auto" }, note));
  }

  const labels = (row) => row.labelled && [part("Labels"), row.labelled.labels.map(label)];

  function footnote(row, details) {
    if (details.scores_only) return element("p", { class: "note" }, "This report holds scores only.");
    if (evalstand.isSingleFile || !row.shard.json) return null;
    const link = element("a", { href: evalstand.link(row.shard.json) }, "the JSON");
    return element("p", { class: "note" }, "This result is also in ", link, ".");
  }

  evalstand.attempt = {
    whole,
    question,
    output,

    // For a column beside other Attempts at the same case.
    answer: (row, details, columns) => [facts(row, details, columns), text("Error", details.error, "fault"), output(row, details), scores(details), labels(row)],

    all(row, details, columns) {
      if (!row.locator) {
        if (row.marks === "not needed") return element("p", {}, "The comparison was decided without this case.");
        return element("p", {}, row.status === "not-recorded" ? "The Run ended before this case did." : "Its entry in the Record cannot be read.");
      }
      const [expected, given] = ["expected", "output"].map((name) => whole(row, details, name));
      return [
        facts(row, details, columns),
        text("Error", details.error, "fault"),
        question(row, details),
        evidence.conversation(details),
        output(row, details),
        values.difference("From expected to output", expected, given),
        scores(details),
        labels(row),
        evidence.work(details),
        details.trace && [part("Trace"), trace(details.trace)],
        text("Log", details.log),
        text("Metadata", details.metadata),
        footnote(row, details),
      ];
    },
  };
})();

// The reader's place at a table of cases. The view is in the URL, so that a link restores it. The scroll position and
// the current row are in the browser's history entry, so that Back restores them.
"use strict";

// `onArrive(isNewEntry)` is called when the URL changes from outside: by a link, by Back or Forward, or by hand.
evalstand.address = (onArrive, signal) => {
  const REST_MILLISECONDS = 100;
  const read = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const namesCase = (view) => "id" in view || "case" in view;
  const filled = (view) => Object.entries(view).filter(([, value]) => value !== "");
  const pageOf = (view) => view.at ?? document.body.dataset.first;
  const isLeaving = () => signal.aborted || pageOf(read()) !== pageOf(address.view); // as a single file turns the page
  let isGoingBack = false; // from the entry of a case that was closed
  let timer;

  // An opened case has an entry of its own, so that Back closes it. Closing it otherwise gives that entry up.
  function record() {
    clearTimeout(timer);
    if (isGoingBack || isLeaving()) return;
    const state = { isCase: history.state?.isCase, y: scrollY, cursor: address.cursor };
    try {
      if (namesCase(address.view) && !namesCase(read())) {
        history.replaceState(state, "");
        history.scrollRestoration = "manual"; // the table stays where j and k have taken it
        history.pushState({ ...state, isCase: true }, "", address.of({}));
        history.scrollRestoration = "auto";
      } else if (!namesCase(address.view) && state.isCase) {
        isGoingBack = true;
        history.back();
      } else {
        history.replaceState(state, "", filled(address.view).length || location.hash ? address.of({}) : null);
      }
    } catch {
      timer = setTimeout(record, 1000); // Safari allows only so many changes in ten seconds
    }
  }

  function recordSoon() {
    clearTimeout(timer);
    timer = setTimeout(record, REST_MILLISECONDS);
  }

  function arrive() {
    clearTimeout(timer);
    setTimeout(() => (history.scrollRestoration = "auto"));
    if (isGoingBack) {
      isGoingBack = false;
      return record();
    }
    if (isLeaving()) return;
    const isNewEntry = !history.state;
    if (isNewEntry) history.replaceState({ isCase: namesCase(read()) && !namesCase(address.view) }, "");
    address.view = read();
    onArrive(isNewEntry);
  }

  const address = {
    view: read(),
    cursor: history.state?.cursor, // the name of the row that j and k move from
    left: history.state, // where the reader was on leaving this page, if they have come back to it
    of: (changes) => `#${new URLSearchParams(filled({ ...address.view, ...changes }))}`,
    change(changes) {
      address.view = Object.fromEntries(filled({ ...address.view, ...changes }).map(([name, value]) => [name, String(value)]));
      record();
    },
  };
  addEventListener("popstate", arrive, { signal });
  addEventListener("scroll", recordSoon, { signal });
  addEventListener("click", (event) => event.target.closest?.("a[href]") && record(), { signal, capture: true });
  return address;
};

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

// The labels that were given in this browser, and the file that they are saved as. docs/labels.md specifies the file.
"use strict";

evalstand.labelStore = (warn) => {
  const PREFIX = "evalstand labelling ";
  const MARK = "# evalstand labels 1";
  // Each label has an entry of its own, so that two tabs cannot overwrite each other's work.
  const LABEL = "label ";
  const unstored = new Map(); // what the browser refused to keep; null stands for a removal

  function stored() {
    try {
      return localStorage;
    } catch {
      return {};
    }
  }

  const read = (name) => (unstored.has(name) ? unstored.get(name) : JSON.parse(stored()[PREFIX + name] ?? "null"));

  function write(name, value) {
    try {
      if (value === null) localStorage.removeItem(PREFIX + name);
      else localStorage.setItem(PREFIX + name, JSON.stringify(value));
      unstored.delete(name);
    } catch {
      unstored.set(name, value);
      warn("This browser will not keep your work. Press “Save labels” before you leave or reload this page.");
    }
  }

  const nameOf = (label) => LABEL + JSON.stringify([label.eval, label.key, label.scorer, label.by]);
  const isGiven = (value) => value.length > 0;

  return {
    read,
    write,
    add: (label) => write(nameOf(label), label),
    remove: (label) => write(nameOf(label), null),

    // Oldest first.
    labels() {
      const names = Object.keys(stored()).filter((name) => name.startsWith(PREFIX)).map((name) => name.slice(PREFIX.length));
      const labels = [...new Set([...names, ...unstored.keys()])].filter((name) => name.startsWith(LABEL)).map(read);
      return labels.filter(Boolean).sort((a, b) => (a.at < b.at ? -1 : 1));
    },

    // Saves some labels as a file, and returns its name.
    save(labels, by) {
      const line = ({ is_saved, ...label }) => JSON.stringify(Object.fromEntries(Object.entries(label).filter(([, value]) => isGiven(value))));
      const words = by.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().match(/[a-z0-9]+/g) ?? [];
      const name = `${[...words, new Date().toISOString().slice(0, 19).replace(/\D/g, "")].join("-")}.labels.txt`;
      evalstand.save(name, [MARK, ...labels.map(line).sort()].map((each) => `${each}\n`));
      for (const label of labels) this.add({ ...label, is_saved: true });
      return name;
    },
  };
};

// Labelling outputs one at a time. Verdicts and the Experiment are shown only once the label is given.
"use strict";

evalstand.labelling = async (section, signal) => {
  const { element, status, plural, shards, attempt, evidence, values } = evalstand;
  const find = (selector) => section.querySelector(selector);
  const field = Object.fromEntries([...section.querySelectorAll("[name]")].map((each) => [each.name, each]));
  const VERDICTS = ["pass", "fail", "unsure"];
  const CHOICES = ["A", "B", "tie"]; // of a pair
  const KEYS = { p: ["pass"], f: ["fail"], a: ["A"], b: ["B"], u: ["unsure", "tie"], z: ["undo"], n: ["note"], t: ["tags"] };
  const verdictOf = (choice, pair) => (choice === "tie" ? "unsure" : choice === pair.own ? "pass" : "fail");
  const caseOf = (key) => key.split("-")[0];

  function warn(text) {
    Object.assign(find("[role=alert]"), { hidden: false, textContent: text });
  }

  const store = evalstand.labelStore(warn);
  const queues = await Promise.all(JSON.parse(section.dataset.scripts).map(evalstand.load)).catch((fault) => warn(fault.message));
  if (!queues || signal.aborted) return;
  const casesOf = new Map(queues.map((each) => [each.eval, new Set(each.outputs.map(({ key }) => caseOf(key)))]));

  let by = store.read("name") ?? "";
  let current = null; // the output on show; null while it loads, so that no label is given unseen
  let reopened = null; // the key of the label that was just taken back
  let drawing = 0;

  const queue = () => queues[field.eval.selectedIndex];
  // Reports share a browser's storage. Those of another project may have an Eval of this name, but not these cases.
  const ours = () => store.labels().filter((label) => casesOf.get(label.eval)?.has(caseOf(label.key)));
  const place = () => ({ eval: queue().eval, scorer: field.scorer.value, by });
  const draftName = (key) => `draft ${JSON.stringify([place(), key])}`;

  // The outputs of the chosen question, and this person's labels of them, oldest first.
  function progress() {
    const { eval: name, scorer } = place();
    const outputs = queue().outputs.filter((output) => (scorer ? output.scorers.includes(scorer) : !output.pair));
    const byKey = new Map(outputs.map((output) => [output.key, output]));
    const given = ours().filter((label) => label.eval === name && label.scorer === scorer && label.by === by && byKey.has(label.key));
    const done = new Set(given.map((label) => label.key));
    for (const { key, labelled } of outputs) if (labelled.some((each) => each[0] === by && each[1] === scorer)) done.add(key);
    if (reopened) done.delete(reopened);
    return { outputs, byKey, given, waiting: outputs.filter(({ key }) => !done.has(key)) };
  }

  async function load(output) {
    const shard = queue().shards[output.shard];
    const row = (await shards.rows(shard))[output.ordinal - shard.start];
    return { row, details: await shards.details(row) };
  }

  // Drawing

  // An agent's commands are left out, since a scorer's are among them and tell how it judged.
  const blind = ({ row, details }) => [
    attempt.question(row, details),
    evidence.conversation(details),
    attempt.output(row, details),
    evidence.work({ diff: details.diff, files: details.files }),
    values.text("Metadata", details.metadata),
  ];

  const blindPair = ({ row, details }, { texts }) => [
    attempt.question({ ...row, expected: "" }, { ...details, expected: "" }),
    element("div", { class: "answers" }, texts.map((text, at) => element("div", {}, values.text(`Output ${CHOICES[at]}`, text || " ")))),
  ];

  // Whose the last output was would give away whose the next one of the same case is. So would a preference's reason.
  function revealed(label, output, { details }, next) {
    const whose = next && caseOf(next.key) === caseOf(output.key) ? "" : ` of ${output.experiment}`;
    const scores = (details.scores ?? []).filter(([name]) => (label.scorer ? [label.scorer] : output.scorers).includes(name));
    const verdicts = scores.map(([name, verdict, figure]) => [` · ${name} `, verdict === "scored" ? figure : status(verdict)]);
    const { pair } = output;
    const said = pair ? `its output was ${pair.own}, you said ${CHOICES.find((choice) => verdictOf(choice, pair) === label.label)}` : `you said ${label.label}`;
    const summary = [`Last, ${output.case_id}${whose}: ${said}`, verdicts];
    const reasons = scores.filter((score) => score[3]).map(([name, , , reason]) => element("p", {}, `${name}: ${reason}`));
    return reasons.length ? element("details", {}, element("summary", {}, summary), reasons) : element("div", {}, summary);
  }

  function question(isPair) {
    if (isPair) return "Which is better?";
    return field.scorer.value ? `Should ${field.scorer.value} pass this output?` : "Does this output pass?";
  }

  function finished(outputs) {
    if (!outputs.length) return null;
    const more = queue().is_cut ? " The report holds no more of this Eval's; `evalstand review` goes on from here." : "";
    return element("p", {}, `Press “Save labels”, and send the file to whoever runs the evals.${more}`);
  }

  function drawKept(savedAs) {
    const labels = ours();
    const unsaved = labels.filter((label) => !label.is_saved).length;
    field.save.disabled = !labels.length;
    const kept = labels.length ? `${plural(labels.length, "label")} in this browser, ${unsaved ? `${unsaved} not yet` : "all"} saved to a file.` : "";
    find("#kept").textContent = savedAs ? `Saved ${plural(labels.length, "label")}. To store them in the project:  evalstand review --from ${savedAs}` : kept;
  }

  async function draw() {
    const turn = ++drawing;
    current = null;
    find(".welcome").hidden = Boolean(by);
    drawKept();
    if (!by) {
      find(".work").hidden = true;
      return;
    }
    const { outputs, byKey, given, waiting } = progress();
    const next = byKey.get(reopened) ?? waiting[0];
    const last = given.at(-1);
    const [loaded, before] = await Promise.all([next, last && byKey.get(last.key)].map((output) => output && load(output)));
    if (turn !== drawing) return;

    const done = outputs.length - waiting.length;
    const isPair = Boolean((next ?? outputs[0])?.pair);
    const position = next && element("small", {}, `${done + 1} of ${outputs.length} · ${next.case_id}`);
    const end = outputs.length ? `You have labelled all ${plural(outputs.length, "output")}.` : "This Eval has no output to label.";
    find("h2").replaceChildren(...(next ? [question(isPair), position] : [end]));
    Object.assign(find("progress"), { max: outputs.length || 1, value: done });
    const drawBlind = isPair ? blindPair : blind;
    find("#attempt").replaceChildren(element("div", {}, next ? drawBlind(loaded, next.pair) : finished(outputs)));
    find(".last").replaceChildren(last ? revealed(last, byKey.get(last.key), before, next) : "");
    const draft = next && store.read(draftName(next.key));
    for (const name of ["note", "tags"]) field[name].value = draft?.[name] ?? "";
    for (const name of [...VERDICTS, ...CHOICES, "note", "tags"]) field[name].disabled = !next;
    for (const name of [...VERDICTS, ...CHOICES]) field[name].hidden = CHOICES.includes(name) !== isPair;
    field.undo.disabled = !last;
    find(".work").hidden = false;
    if (!next) scrollTo(0, 0); // to "Save labels"
    else if (last) find("h2").scrollIntoView(); // so that a phone has room for the output
    current = next ?? null;
    if (waiting[1]) load(waiting[1]).catch(() => {}); // its own turn reports the fault
  }

  const redraw = () => draw().catch((fault) => warn(fault.message));

  // Acting

  function give(answer) {
    if (!current) return;
    const verdict = current.pair ? verdictOf(answer, current.pair) : answer;
    const tags = field.tags.value.split(/[,;]/).map((tag) => tag.trim()).filter(Boolean);
    const { key, case_id } = current;
    store.add({ key, label: verdict, ...place(), case_id, note: field.note.value.trim(), tags, at: new Date().toISOString() });
    store.write(draftName(key), null);
    reopened = null;
    redraw();
  }

  function undo() {
    const last = progress().given.at(-1);
    if (!last) return;
    store.remove(last);
    store.write(draftName(last.key), { note: last.note, tags: last.tags.join(", ") });
    reopened = last.key;
    redraw();
  }

  function offerScorers(wanted) {
    const names = [...new Set(queue().outputs.flatMap((output) => output.scorers))];
    const title = (name) => (queue().outputs.some(({ pair, scorers }) => pair && scorers[0] === name) ? `Which is better (${name})` : `Only ${name}`);
    field.scorer.replaceChildren(new Option("Whole output", ""), ...names.map((name) => new Option(title(name), name)));
    if (names.includes(wanted)) field.scorer.value = wanted;
    field.scorer.parentNode.hidden = !names.length;
  }

  function choose() {
    by = field.by.value.trim();
    reopened = null;
    offerScorers(field.scorer.value);
    store.write("name", by);
    store.write("question", place());
    return redraw();
  }

  // A key that is held down would label outputs that nobody has read.
  function press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    if (event.target.matches("input")) {
      if (event.key === "Enter" || event.key === "Escape") event.target.blur();
      return;
    }
    const target = KEYS[event.key.toLowerCase()]?.map((name) => field[name]).find((each) => !each.hidden);
    if (event.repeat && (target || event.key === "Enter")) return event.preventDefault();
    if (!target || !by) return;
    event.preventDefault();
    if (target.matches("input")) target.focus();
    else target.click();
  }

  const earlier = store.read("question");
  field.eval.append(...queues.map((each) => new Option(each.eval)));
  field.eval.selectedIndex = Math.max(queues.findIndex((each) => each.eval === earlier?.eval), 0);
  field.eval.parentNode.hidden = queues.length < 2;
  field.by.value = by;
  offerScorers(earlier?.scorer);
  for (const name of ["by", "eval", "scorer"]) field[name].addEventListener("change", choose);
  for (const name of [...VERDICTS, ...CHOICES]) field[name].addEventListener("click", () => give(name));
  for (const name of ["note", "tags"]) {
    field[name].addEventListener("input", () => current && store.write(draftName(current.key), { note: field.note.value, tags: field.tags.value }));
  }
  field.undo.addEventListener("click", undo);
  // If a clicked button kept the focus, the space bar would press it again, and not scroll.
  find(".verdicts").addEventListener("click", (event) => event.detail > 0 && event.target.closest("button")?.blur());
  field.start.addEventListener("click", () => (field.by.value.trim() ? choose() : field.by.focus()));
  field.save.addEventListener("click", () => drawKept(store.save(ours(), by)));
  addEventListener("keydown", press, { signal });
  addEventListener("storage", (event) => event.key?.includes(" label ") && redraw(), { signal }); // from another tab
  find(".choices").hidden = false;
  await redraw();
  if (!by) field.by.focus();
};

// The paired tests of results/statistics.py and results/sequential.py, which explain them. A test holds the two equal.
"use strict";

(() => {
  const { abs, exp, floor, log, log1p, max, min, sqrt, PI } = Math;
  const Z_95 = 1.959963984540054;
  const ALPHA = 0.05;
  const NO_CHANGE = 1e-12;
  const FEWEST_CHANGES = 6;
  const MANY_CHANGES = 50;

  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const spread = (values) => values.reduce((a, b) => max(a, b)) - values.reduce((a, b) => min(a, b));

  // Stirling's series, which is exact enough from 20 on.
  function logGamma(x) {
    if (x < 20) return logGamma(x + 1) - log(x);
    return (x - 0.5) * log(x) - x + log(2 * PI) / 2 + 1 / (12 * x) - 1 / (360 * x ** 3) + 1 / (1260 * x ** 5) - 1 / (1680 * x ** 7);
  }

  function signP(up, down) {
    const [count, fewer] = [up + down, min(up, down)];
    let term = exp(logGamma(count + 1) - logGamma(fewer + 1) - logGamma(count - fewer + 1) - count * log(2));
    let tail = 0;
    for (let taken = fewer; taken >= 0 && term >= tail * 1e-17; taken--) {
      tail += term;
      term *= taken / (count - taken + 1);
    }
    return min(1, 2 * tail);
  }

  function smallestMargin(changes, cases) {
    if (cases < FEWEST_CHANGES) return null;
    const changed = max(changes, FEWEST_CHANGES);
    let fewer = max(floor(changed / 2 - 0.9 * sqrt(changed)), 0);
    while (signP(changed - fewer, fewer) >= ALPHA) fewer--;
    return (changed - 2 * fewer) / cases;
  }

  function mcnemar(fixed, broken, cases) {
    const changed = fixed + broken;
    const extra = changed >= MANY_CHANGES ? 0 : 1;
    const count = cases + 2 * extra;
    const centre = (fixed - broken) / count;
    const half = Z_95 * sqrt(((changed + 2 * extra) / count - centre ** 2) / (count - 1 + extra));
    const delta = (fixed - broken) / cases;
    const interval = [max(-1, min(centre - half, delta)), min(1, max(centre + half, delta))];
    return { delta, interval, p: signP(fixed, broken), test: "mcnemar", smallest: smallestMargin(changed, cases) };
  }

  function incompleteBeta(x, a, b) {
    if (!(x > 0 && x < 1)) return Number(x >= 1);
    if (x > (a + 1) / (a + b + 2)) return 1 - incompleteBeta(1 - x, b, a);
    let [fraction, upper, lower] = [1, 1, 0];
    for (let step = 1; step < 100_000; step++) {
      const m = floor(step / 2);
      const term = ((step % 2 ? -(a + m) * (a + b + m) : m * (b - m)) * x) / ((a + step - 1) * (a + step));
      lower = 1 / (1 + term * lower || 1e-300);
      upper = 1 + term / upper || 1e-300;
      fraction *= upper * lower;
      if (abs(upper * lower - 1) < 1e-15) break;
    }
    return exp(logGamma(a + b) - logGamma(a) - logGamma(b) + a * log(x) + b * log1p(-x)) / (a * fraction);
  }

  const twoSidedP = (t, freedom) => incompleteBeta(freedom / (freedom + t * t), freedom / 2, 0.5);

  function criticalT(freedom) {
    const scale = exp(logGamma((freedom + 1) / 2) - logGamma(freedom / 2)) / sqrt(freedom * PI);
    let [t, step] = [Z_95, 1];
    for (let tries = 0; tries < 50 && abs(step) >= 1e-9; tries++) {
      step = (twoSidedP(t, freedom) - ALPHA) / (2 * scale * exp((-(freedom + 1) / 2) * log1p((t * t) / freedom)));
      t += step;
    }
    return t;
  }

  function pairedT(differences, leastError) {
    const count = differences.length;
    const delta = sum(differences) / count;
    const changed = differences.filter((each) => abs(each) > NO_CHANGE).length;
    const hasSpread = spread(differences) >= NO_CHANGE;
    let [half, p] = [0, 0];
    if (hasSpread || (leastError && count > 1)) {
      const error = max(sqrt(sum(differences.map((each) => (each - delta) ** 2)) / (count - 1) / count), leastError);
      [half, p] = [criticalT(count - 1) * error, twoSidedP(delta / error, count - 1)];
    }
    const unseen = hasSpread && changed >= FEWEST_CHANGES ? 0 : Z_95 ** 2 / (count + Z_95 ** 2);
    const interval = [max(-1, delta - max(half, (1 + delta) * unseen)), min(1, delta + max(half, (1 - delta) * unseen))];
    const smallest = count >= FEWEST_CHANGES ? max(half, unseen, abs(delta)) : null;
    return { delta, interval, p: max(p, signP(changed, 0)), test: "paired_t", smallest };
  }

  // Of one case's difference, if its verdicts were dealt to the two sides at random. Each side is a total and a count.
  function chanceVariance(a, b) {
    const tries = a.count + b.count;
    const rate = (a.total + b.total) / tries;
    return ((max(0, rate * (1 - rate)) * tries) / (tries - 1)) * (1 / a.count + 1 / b.count);
  }

  function holm(pValues) {
    const adjusted = [];
    let highest = 0;
    [...pValues.keys()].sort((a, b) => pValues[a] - pValues[b]).forEach((position, rank) => {
      highest = max(highest, min(1, (pValues.length - rank) * pValues[position]));
      adjusted[position] = Number(highest.toPrecision(10));
    });
    return adjusted;
  }

  function isSureInSequence(differences, comparisons) {
    const sign = sum(differences) > 0 ? 1 : -1;
    const logs = Array.from({ length: 10 }, (_, at) => sum(differences.map((each) => log1p((sign * each * (at + 0.5)) / 10))));
    const most = max(...logs);
    return most + log(sum(logs.map((each) => exp(each - most))) / logs.length) >= log((2 * comparisons) / ALPHA);
  }

  const verdict = (delta, p) => (p >= ALPHA ? "inconclusive" : delta > 0 ? "better" : "worse");

  evalstand.statistics = { NO_CHANGE, sum, spread, signP, mcnemar, pairedT, chanceVariance, holm, isSureInSequence, verdict };
})();

// Two Runs paired case by case, from the scripts of site/case_values.py. The result has the field names of
// results/compare.py, which explains the rules, and a test holds the two equal.
"use strict";

(() => {
  const { NO_CHANGE, sum, spread, signP, mcnemar, pairedT, chanceVariance, holm, isSureInSequence, verdict } = evalstand.statistics;
  // Where each figure is among a case's sums. The scorers follow.
  const [CRASHES, HEADLINE, COMPLETED, SCORERS] = [0, 1, 3, 5];
  const rounded = (value) => Number(value.toFixed(12));
  const mean = ({ total, count }) => total / (count || 1);
  const UNTESTED = { interval: null, p_value: null, smallest_detectable: null, p_adjusted: null };

  async function loadRun(script) {
    const run = await evalstand.load(script);
    const evals = run.evals.map(async (each) => {
      const lists = await Promise.all(each.cases.map(evalstand.load));
      const [ids, keys] = [lists.flatMap((list) => list.ids), lists.flatMap((list) => list.keys)];
      const outcomes = each.outcomes.map(([status, step, slots, tries, ...flat]) => {
        const sums = Array.from({ length: flat.length / 2 }, (_, at) => ({ total: flat[2 * at], count: flat[2 * at + 1] }));
        return { status, step, slots, tries, sums };
      });
      let ordinal = 0;
      const cases = each.outcome_of.map((number, at) => {
        const key = keys[at].includes("#") ? keys[at] : `${keys[at]} ${ids[at]}`;
        return { ...outcomes[number], id: ids[at], key, ordinal: (ordinal += outcomes[number].step) };
      });
      return [each.name, { ...each, run: run.id, cases: cases.filter((one) => one.id !== null) }];
    });
    return { ...run, evals: new Map(await Promise.all(evals)) };
  }

  function pairCases(a, b) {
    const unpaired = new Map(a.cases.map((each) => [each.key, each]));
    const [pairs, leftInB] = [[], []];
    for (const each of b.cases) {
      if (unpaired.has(each.key)) pairs.push({ a: unpaired.get(each.key), b: each });
      else leftInB.push(each.id);
      unpaired.delete(each.key);
    }
    const leftInA = new Set([...unpaired.values()].map((each) => each.id));
    const edited = new Set(leftInB.filter((id) => leftInA.has(id)));
    const unedited = (ids) => [...ids].filter((id) => !edited.has(id));
    return { pairs, edited: [...edited], only_a: unedited(leftInA), only_b: unedited(leftInB) };
  }

  function stopOf(a, b) {
    const comparisons = Math.max(a.stopped_among, b.stopped_among);
    if (!comparisons) return null;
    for (const [side, other, sign] of [[b, a, 1], [a, b, -1]]) {
      if (side.decision?.delta && side.decision.against === other.run) return { comparisons, verdict: verdict(sign * side.decision.delta, 0) };
    }
    return { comparisons };
  }

  // One figure of each pair that has it on both sides.
  const valuesOf = (pairs, inA, inB = inA) =>
    pairs
      .filter(({ a, b }) => a.sums[inA].count && b.sums[inB].count)
      .map((pair) => ({ pair, aSums: pair.a.sums[inA], bSums: pair.b.sums[inB], a: mean(pair.a.sums[inA]), b: mean(pair.b.sums[inB]) }));

  // Those that moved one way, the largest change first.
  const moved = (values, sign) =>
    values.filter(({ a, b }) => sign * (b - a) > NO_CHANGE).sort((one, other) => sign * (other.b - other.a) - sign * (one.b - one.a));

  function weighted(values, side) {
    const plain = values.map((each) => each[side]);
    const weights = values.map(({ pair }) => pair[side].tries / pair[side].slots);
    if (!spread(weights)) return plain;
    const whole = sum(weights);
    const centre = sum(plain.map((value, at) => value * weights[at])) / whole;
    return plain.map((value, at) => centre + ((value - centre) * weights[at] * plain.length) / whole);
  }

  function test(values, areVerdicts, stop) {
    const [shared, fixed, broken] = [values.length, moved(values, 1), moved(values, -1)];
    const moreCrashes = ({ pair }) => mean(pair.b.sums[CRASHES]) - mean(pair.a.sums[CRASHES]);
    const counts = {
      shared_cases: shared,
      fixed: fixed.length,
      broken: broken.length,
      broken_by_crash: broken.filter((each) => moreCrashes(each) > 0).length,
      fixed_from_crash: fixed.filter((each) => moreCrashes(each) < 0).length,
    };
    const judged = (word) => ({ verdict: word, adjusted_verdict: word });
    if (!shared) return { ...counts, ...UNTESTED, a_value: null, b_value: null, delta: null, test: null, ...judged("inconclusive") };

    const [a, b] = [weighted(values, "a"), weighted(values, "b")];
    let found;
    if (areVerdicts && values.every(({ aSums, bSums }) => aSums.count === 1 && bSums.count === 1)) {
      found = mcnemar(fixed.length, broken.length, shared);
    } else {
      const uneven = values.filter(({ pair }) => areVerdicts && pair.a.slots !== pair.b.slots);
      found = pairedT(b.map((value, at) => value - a[at]), Math.sqrt(sum(uneven.map((each) => chanceVariance(each.aSums, each.bSums)))) / shared);
      found.p = Math.max(found.p, signP(fixed.length + broken.length, 0));
    }
    const figures = { ...counts, a_value: rounded(sum(a) / shared), b_value: rounded(sum(b) / shared), delta: rounded(found.delta) };
    if (stop) {
      const differences = values.map((each) => each.b - each.a);
      const word = isSureInSequence(differences, stop.comparisons) ? verdict(sum(differences), 0) : stop.verdict;
      return { ...figures, ...UNTESTED, test: "sequential", ...judged(word ?? "inconclusive") };
    }
    const p = Number(found.p.toPrecision(10));
    const smallest = found.smallest && rounded(found.smallest);
    const tested = { interval: found.interval.map(rounded), p_value: p, p_adjusted: p, test: found.test, smallest_detectable: smallest };
    return { ...figures, ...tested, ...judged(verdict(found.delta, found.p)) };
  }

  // A side on which every task crashed has all the scorers of the other, each with the values of its mean score.
  function byScorer(a, b, pairs, headline, stop) {
    const find = (side, name) => {
      const at = side.scorers.findIndex((each) => each.name === name);
      if (!side.has_scores) return { at: HEADLINE + 1, isBinary: true };
      return at >= 0 && { at: SCORERS + at, isBinary: side.scorers[at].is_binary };
    };
    const tested = new Map();
    for (const { name } of (a.has_scores ? a : b).scorers) {
      const [inA, inB] = [find(a, name), find(b, name)];
      if (!inA || !inB) continue;
      const values = valuesOf(pairs, inA.at, inB.at);
      const isHeadline = values.length === headline.length && values.every((each, at) => each.a === headline[at].a && each.b === headline[at].b);
      tested.set(name, test(values, inA.isBinary && inB.isBinary, stop && (isHeadline ? stop : { comparisons: stop.comparisons })));
    }
    const family = [...tested.values()].filter((each) => each.p_value !== null);
    holm(family.map((each) => each.p_value)).forEach((p, at) => {
      Object.assign(family[at], { p_adjusted: p, adjusted_verdict: verdict(family[at].delta, p) });
    });
    return tested;
  }

  function compareEval(a, b) {
    const { pairs, ...unpaired } = pairCases(a, b);
    const isRate = !a.has_only_values && !b.has_only_values;
    const stop = stopOf(a, b);
    const [headline, completed] = [HEADLINE, COMPLETED].map((at) => valuesOf(pairs, isRate ? at : at + 1));
    const hasCrash = [a, b].some((side) => side.cases.some((each) => each.sums[CRASHES].total));
    const measured = new Set(headline.map((each) => each.pair));
    const wasSpared = (side, one) => side.stopped_among && !one.status;
    return {
      measure: isRate ? "pass_rate" : "mean_score",
      ...test(headline, isRate, stop),
      without_crashes: hasCrash ? { ...test(completed, isRate, stop && { comparisons: stop.comparisons }), broken_by_crash: 0, fixed_from_crash: 0 } : null,
      by_scorer: byScorer(a, b, pairs, headline, stop),
      broken_cases: moved(headline, -1),
      fixed_cases: moved(headline, 1),
      ...unpaired,
      unmeasured: pairs.filter((pair) => !measured.has(pair) && !wasSpared(a, pair.a) && !wasSpared(b, pair.b)).map((pair) => pair.b.id),
    };
  }

  evalstand.paired = { loadRun, compareEval };
})();

// Choosing two Runs, and showing their comparison in the words of report/verdicts.py and report/pages/compare.py.
"use strict";

(() => {
  const { element, thousands, plural } = evalstand;

  // Figures as report/formatting.py writes them: from the exact value, with a tie going to the even digit.
  const decimal = (value, options) => new Intl.NumberFormat("en", { roundingMode: "halfEven", signDisplay: "negative", ...options }).format(value.toFixed(70));
  const places = (value, digits) => decimal(value, { minimumFractionDigits: digits, maximumFractionDigits: digits });
  const some = (names, most) => names.slice(0, most).join(", ") + (names.length > most ? ` and ${thousands(names.length - most)} more` : "");
  const size = (value, isRate) => (isRate ? places(value * 100, 1) : places(value, 3));
  const difference = (delta, isRate) => (delta === null ? "-" : size(delta, isRate).replace(/^\d/, "+$&"));
  const between = (bounds, isRate) => (bounds ?? []).map((bound) => difference(bound, isRate)).join(" to ");
  const pValue = (p) => (p < 0.001 ? "p < 0.001" : `p = ${decimal(p, { maximumSignificantDigits: 3 })}`);
  function figure(value, isRate) {
    if (value === null) return "-";
    return size(value === 0 || value === 1 ? value : Math.min(Math.max(value, 0.001), 0.999), isRate) + (isRate ? "%" : "");
  }

  function evidence(tested, isRate) {
    const significance = tested.p_adjusted === null ? "sequential test, stopped early" : pValue(tested.p_adjusted);
    const interval = tested.interval ? `95% interval ${between(tested.interval, isRate)}; ` : "";
    const crashes = (number, words) => (number ? ` (${thousands(number)} ${words})` : "");
    return (
      `${difference(tested.delta, isRate)}${isRate ? " points" : ""} on ${plural(tested.shared_cases, "shared case")} (${interval}${significance}), ` +
      `with ${thousands(tested.fixed)} fixed${crashes(tested.fixed_from_crash, "had crashed")} and ${thousands(tested.broken)} broken${crashes(tested.broken_by_crash, "by a crash")}`
    );
  }

  const isUnchanged = (tested) => tested.shared_cases && !tested.fixed && !tested.broken;

  function verdictSentence(tested, a, b, isRate) {
    if (!tested.shared_cases) return `${b} and ${a} share no measured case, so they cannot be compared.`;
    if (isUnchanged(tested)) return `${b} shows no change from ${a}, on ${plural(tested.shared_cases, "shared case")}.`;
    if (tested.adjusted_verdict !== "inconclusive") return `${b} is ${tested.verdict} than ${a}: ${evidence(tested, isRate)}.`;
    let power = "So few cases cannot show any difference.";
    if (tested.verdict !== "inconclusive") {
      power = `That is corrected for the number of scorers. Alone it would be ${tested.verdict} (${pValue(tested.p_value)}).`;
    } else if (tested.test === "sequential") {
      power = "Whole Runs give a more sensitive test. `evalstand run --resume` completes those that are not stale.";
    } else if (tested.smallest_detectable !== null) {
      power = `The smallest difference that these cases could show is ${size(tested.smallest_detectable, isRate)}${isRate ? " points" : ""}.`;
    }
    return `${b} against ${a} is inconclusive: ${evidence(tested, isRate)}. ${power}`;
  }

  const isByScorer = (compared) => compared.measure === "mean_score" && compared.by_scorer.size > 1;

  function verdictSentences(compared, a, b) {
    if (!isByScorer(compared) || !compared.shared_cases) return [verdictSentence(compared, a, b, compared.measure === "pass_rate")];
    const isUnsure = ([, tested]) => tested.adjusted_verdict === "inconclusive";
    const surestFirst = [...compared.by_scorer].sort((one, other) => isUnsure(one) - isUnsure(other));
    return surestFirst.slice(0, 3).map(([name, tested]) => `On ${name}, ${verdictSentence(tested, a, b, false)}`);
  }

  function withoutCrashes({ without_crashes: without, ...compared }) {
    if (!without?.shared_cases || (without.shared_cases === compared.shared_cases && without.delta === compared.delta)) return "";
    return `Without the crashes it is ${without.verdict}: ${evidence(without, compared.measure === "pass_rate")}.`;
  }

  function sideName(side, other) {
    if (side.name !== other.name) return side.name;
    return side.note && side.note !== other.note ? `“${side.note}”` : side.id;
  }

  function figuresTable(compared, a, b) {
    const isRate = compared.measure === "pass_rate";
    const kinds = ["is-text", "is-number", "is-number", "is-number", "is-word"];
    const row = (tag, ...cells) => element("tr", {}, kinds.map((kind, at) => element(tag, { class: kind }, cells[at])));
    const testedRow = (title, tested, asRate) =>
      row(
        "td",
        element("span", {}, title),
        figure(tested.a_value, asRate),
        figure(tested.b_value, asRate),
        [element("span", {}, difference(tested.delta, asRate)), element("small", {}, between(tested.interval, asRate))],
        isUnchanged(tested) ? "no change" : evalstand.status(tested.adjusted_verdict),
      );
    const repeatsHeadline = (tested) => compared.by_scorer.size === 1 && tested.a_value === compared.a_value && tested.b_value === compared.b_value;
    const rows = [
      !isByScorer(compared) && testedRow(isRate ? "Pass rate" : "Mean score", compared, isRate),
      [...compared.by_scorer].map(([name, tested]) => !repeatsHeadline(tested) && testedRow(name, tested, false)),
      row("td", "Median latency", a.latency, b.latency),
      (a.cost || b.cost) && row("td", "Cost per case", a.cost || "-", b.cost || "-"),
    ];
    const head = element("thead", {}, row("th", "Figure", "A", "B", "B minus A (95%)", "Verdict"));
    return element("div", { class: "scroll", tabindex: 0 }, element("table", {}, head, element("tbody", {}, rows)));
  }

  const notice = (title, lines) =>
    lines.length > 0 && element("div", { class: "notice", role: "note" }, element("strong", {}, title), element("ul", {}, lines.map((line) => element("li", {}, line))));

  // A file or a judge that only one side has may belong to cases that the other did not run. A param cannot.
  function changedConditions(a, b) {
    const counts = (name) => name.startsWith("params[") || (Object.hasOwn(a, name) && Object.hasOwn(b, name));
    return Object.keys({ ...a, ...b }).filter((name) => counts(name) && a[name] !== b[name]);
  }

  function evalBlocks(name, compared, a, b) {
    const [inA, inB] = [a.evals.get(name), b.evals.get(name)];
    const changed = changedConditions(inA.conditions, inB.conditions);
    const unpaired = { "edited between the two": compared.edited, "only in A": compared.only_a, "only in B": compared.only_b, "not measured on one side": compared.unmeasured };
    const lines = Object.entries(unpaired).flatMap(([why, ids]) => (ids.length ? `${plural(ids.length, "case")} ${why}: ${some(ids, 5)}` : []));
    return [
      verdictSentences(compared, sideName(a, b), sideName(b, a)).map((sentence) => element("p", { class: "lead" }, sentence)),
      [withoutCrashes(compared), changed.length > 0 && `What changed: ${some(changed, 8)}.`].map((text) => text && element("p", {}, text)),
      figuresTable(compared, inA, inB),
      notice("Left out of the comparison", lines),
    ];
  }

  // What `grid_data` of report/side_by_side.py makes of the broken and the fixed cases.
  function gridData(byEval, a, b) {
    const lines = ["broken", "fixed"].flatMap((change) =>
      [...byEval].flatMap(([name, compared]) => compared[`${change}_cases`].map((values) => ({ ...values, name, change, isRate: compared.measure === "pass_rate" }))),
    );
    const cellOf = (line, side, number) => {
      const isPlain = line.isRate && Number.isInteger(line.a) && Number.isInteger(line.b);
      return [number, line.pair[side].ordinal, line.pair[side].status, line[side], isPlain ? "" : figure(line[side], line.isRate)];
    };
    return {
      runs: [a.rows, b.rows],
      case: lines.map((line) => line.pair.b.id),
      eval: lines.map((line) => line.name),
      filters: lines.map((line) => `changed ${line.change}`),
      sides: ["a", "b"].map((side, number) => lines.map((line) => cellOf(line, side, number))),
    };
  }

  function showCases(into, template, data, a, b, signal) {
    into.append(element("h2", {}, "Broken and fixed cases"), template.content.cloneNode(true));
    const section = into.querySelector("#cases");
    const [inA, inB] = section.querySelectorAll("th.is-side button");
    [inA.textContent, inB.textContent] = [`A: ${sideName(a, b)}`, `B: ${sideName(b, a)}`];
    if (new Set(data.eval).size < 2) section.querySelector("th[data-field=eval]").remove();
    for (const button of section.querySelectorAll("[data-filter]")) {
      const kept = data.filters.filter((each) => each.includes(button.dataset.filter)).length;
      if (kept) button.textContent = button.textContent.replace("(0)", `(${thousands(kept)})`);
      else button.remove();
    }
    evalstand.grid(section, evalstand.sides(section, async () => data), signal);
  }

  async function show(picker, options, signal) {
    const into = picker.querySelector(".compared");
    const say = (text) => into.replaceChildren(element("p", { class: "lead" }, text));
    if (options.includes(undefined)) return say("The link names a Run that is not in this report. Choose two above.");
    const [idA, idB] = options.map((option) => option.value);
    if (idA === idB) return say("Choose two different Runs.");
    const key = `${idA.replace("run-", "")}--${idB.replace("run-", "")}`;
    const more = element(
      "p",
      { class: "note" },
      picker.dataset.built.split(" ").includes(key)
        ? element("a", { href: evalstand.link(`compare/${key}.html`) }, "This pair has a fuller page of its own")
        : `For metrics, slices and diffs too, run: evalstand compare ${idA} ${idB}`,
    );
    const without = options.find((option) => !option.dataset.script);
    if (without) {
      say(`This report keeps only the figures of ${without.value}, so it cannot pair its cases.`);
      return into.append(more);
    }
    say("Loading…");
    let a, b;
    try {
      [a, b] = await Promise.all(options.map((option) => evalstand.paired.loadRun(option.dataset.script)));
    } catch (fault) {
      return signal.aborted || into.replaceChildren(...evalstand.tryAgain(fault, () => show(picker, options, signal)));
    }
    if (signal.aborted) return;
    const shared = [...a.evals.keys()].filter((name) => b.evals.has(name));
    const byEval = new Map(shared.map((name) => [name, evalstand.paired.compareEval(a.evals.get(name), b.evals.get(name))]));
    const alone = (side, title) => [...side.evals.keys()].flatMap((name) => (byEval.has(name) ? [] : `${name} is only in ${title}.`));
    const open = (side, title) => element("li", {}, element("a", { href: evalstand.link(side.rows.page) }, `Open ${title}`));
    const result = element(
      "div",
      {},
      !shared.length && element("p", { class: "lead" }, "These Runs share no Eval, so they cannot be compared."),
      [...byEval].map(([name, compared]) => [byEval.size > 1 && element("h2", {}, name), evalBlocks(name, compared, a, b)]),
      notice("Evals left out", [...alone(a, "A"), ...alone(b, "B")]),
      more,
      element("ul", { class: "links" }, open(a, "A"), open(b, "B")),
    );
    into.replaceChildren(result);
    const data = gridData(byEval, a, b);
    if (data.case.length) showCases(result, picker.querySelector("template"), data, a, b, signal);
  }

  // On History the choice makes a link. On the page that it leads to, the choice is in the URL.
  evalstand.twoRuns = (picker, signal) => {
    const selects = [...picker.querySelectorAll("select")];
    selects[1].replaceChildren(...selects[0].cloneNode(true).children); // the page lists the Runs once
    const link = picker.querySelector("a");
    const chosen = () => evalstand.link(picker.dataset.page, `a=${selects[0].value}&b=${selects[1].value}`);
    // A closed list cuts its text short, and Experiments' names often differ only at their ends.
    function nameChosen() {
      for (const select of selects) select.nextElementSibling.textContent = select.selectedOptions[0]?.parentNode.label ?? "";
    }
    function choose(ids) {
      selects.forEach((select, at) => (select.value = ids[at]));
      nameChosen();
    }
    for (const select of selects) select.addEventListener("change", nameChosen);
    if (link) {
      const update = () => link.setAttribute("href", chosen());
      choose([picker.dataset.a, picker.dataset.b]);
      update();
      return picker.addEventListener("change", update);
    }
    let shown, showing;
    function follow() {
      const view = new URLSearchParams(location.hash.slice(1));
      const ids = ["a", "b"].map((name) => view.get(name) ?? picker.dataset[name]);
      if (signal.aborted || String(ids) === shown) return;
      shown = String(ids);
      showing?.abort();
      showing = new AbortController();
      choose(ids);
      show(picker, selects.map((select) => select.selectedOptions[0]), showing.signal);
    }
    for (const select of selects) select.addEventListener("change", () => location.replace(chosen()));
    signal.addEventListener("abort", () => showing.abort());
    addEventListener("hashchange", follow, { signal });
    // So that a link which is copied goes on naming these two when there are newer Runs.
    if (!/[#&]a=/.test(location.hash)) {
      choose([picker.dataset.a, picker.dataset.b]);
      history.replaceState(null, "", chosen());
    }
    follow();
  };
})();

// Starting a page, and in a single file, turning to the one that the URL names.
"use strict";

(() => {
  let turning = new AbortController();

  function start() {
    const section = document.getElementById("cases");
    if (section) {
      const source = section.matches(".sides") ? evalstand.sides(section) : evalstand.cases(section);
      evalstand.grid(section, source, turning.signal);
    }
    const labelling = document.getElementById("labelling");
    if (labelling) evalstand.labelling(labelling, turning.signal);
    const picker = document.getElementById("two-runs");
    if (picker) evalstand.twoRuns(picker, turning.signal);
    const filter = document.querySelector(".aside input");
    if (filter) startListFilter(filter);
  }

  function startListFilter(filter) {
    filter.hidden = false;
    filter.addEventListener("input", () => {
      const words = filter.value.toLowerCase().split(/\s+/);
      for (const item of document.querySelectorAll(".aside li")) {
        const text = `${item.textContent} ${item.firstChild.getAttribute("href")}`.toLowerCase();
        item.hidden = !words.every((word) => text.includes(word));
      }
    });
  }

  let shown;
  function turn() {
    const templates = [...document.querySelectorAll("template[data-path]")];
    const named = (path) => templates.find((each) => each.dataset.path === path);
    const template = named(new URLSearchParams(location.hash.slice(1)).get("at")) ?? named(document.body.dataset.first);
    if (template === shown) return;
    shown = template;
    turning.abort();
    turning = new AbortController();
    const page = template.content.cloneNode(true);
    document.title = page.removeChild(page.firstChild).textContent;
    for (const link of page.querySelectorAll("a[href]:not([href^='http://'], [href^='https://'], [href^='mailto:' i])")) {
      const target = new URL(link.getAttribute("href"), `file:///${template.dataset.path}`);
      link.setAttribute("href", evalstand.link(target.pathname.slice(1), target.hash.slice(1)));
    }
    for (const image of page.querySelectorAll("img, image, source")) {
      for (const each of image.attributes) each.value = each.value.replace(/evalstand-image-\d+/g, (id) => document.getElementById(id).textContent);
    }
    document.getElementById("page").replaceChildren(page);
    scrollTo(0, 0);
    start();
  }

  if (!evalstand.isSingleFile) return start();
  function follow() {
    turn();
    const heading = [...new URLSearchParams(location.hash.slice(1)).keys()].find((key) => key.startsWith("h-"));
    document.getElementById(heading)?.scrollIntoView();
  }
  addEventListener("hashchange", follow);
  follow();
})();
