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
