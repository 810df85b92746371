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
