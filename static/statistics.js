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
