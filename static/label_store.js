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
