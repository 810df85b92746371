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
