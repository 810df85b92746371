// Making elements and links. A string child is always text, never markup.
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

evalstand.status = (name) => evalstand.element("span", { class: `status ${name}` }, name);

evalstand.isTyping = () => document.activeElement?.matches("textarea, select, input:not([type=checkbox], [type=radio], [type=button])");

// What stands in place of something that did not load.
evalstand.tryAgain = (fault, onclick) => [`${fault.message} `, evalstand.element("button", { type: "button", onclick }, "Try again")];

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
