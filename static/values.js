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
