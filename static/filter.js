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
