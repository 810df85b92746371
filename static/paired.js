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
