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
