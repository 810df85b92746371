"""A small, plain model of what results mean, for test_histories.py. It shares no code with `results`.

A try is a letter: p passed, f failed, e crashed, P or F passed or failed beside a broken scorer, s was skipped by
every scorer, and ? never ran. A slot is a string of tries: its own, then the failures that it was a retry of.
"""

from dataclasses import dataclass

# What each try counts as. A try that is not listed is left out.
COMPLETED = {"p": 1, "f": 0}
HEADLINE = COMPLETED | {"e": 0}
GATE = HEADLINE | {"P": 0, "F": 0, "?": 0}


@dataclass
class Run:
    id: str
    experiment: str
    version: int
    shard: str | None
    repeat: int
    slots: dict  # by case and repeat
    declared: int

    @property
    def cases(self):
        return sum(tries[0] != "?" for tries in self.slots.values()) / self.repeat


def by_case(slots):
    cases = {}
    for (case, _), tries in slots.items():
        cases.setdefault(case, []).append(tries)
    return cases


def case_value(slots, table):
    values = [table[letter] for tries in slots for letter in tries if letter in table]
    return sum(values) / len(values) if values else None


def rate(slots, table):
    """Each case weighs 1, and more by the failures that were retried in it."""
    total = weight = 0
    for tries in by_case(slots).values():
        if (value := case_value(tries, table)) is not None:
            counted = sum(letter in table for letter in "".join(tries))
            case_weight = counted / (sum(each[0] in table for each in tries) or 1)
            total, weight = total + value * case_weight, weight + case_weight
    return total / weight if weight else None


def error_shares(slots):
    recorded = {case: [each[0] for each in tries if each[0] != "?"] for case, tries in by_case(slots).items()}
    return {case: sum(letter in "ePF" for letter in tries) / len(tries) for case, tries in recorded.items() if tries}


def error_rate(slots, baseline=None):
    shares, before = error_shares(slots), error_shares(baseline or {})
    return sum(max(0, share - before.get(case, 0)) for case, share in shares.items()) / len(shares) if shares else None


def changes(a, b, b_table=HEADLINE):
    """The numbers of shared, fixed and broken cases."""
    a, b, pairs = by_case(a), by_case(b), []
    for case in a.keys() & b.keys():
        # Where the baseline's scorer broke, a gate goes by the other scorers on both sides.
        others = {"P": 1, "F": 0} if b_table is GATE and set("".join(a[case])) & set("PF") else {}
        pairs.append((case_value(a[case], HEADLINE | others), case_value(b[case], b_table | others)))
    shared = [(before, after) for before, after in pairs if before is not None and after is not None]
    return len(shared), sum(y > x + 1e-9 for x, y in shared), sum(y < x - 1e-9 for x, y in shared)


def fullest(runs):
    """The newest of the Runs that cover the most cases. They are given newest first."""
    return max(runs, key=lambda run: run.cases, default=None)


def filled(runs, wanted):
    newest = {place: tries for run in reversed(runs) for place, tries in run.slots.items() if tries[0] != "?"}
    return {place: newest.get(place, "?") for place in wanted}


def current(runs, version):
    """The Runs of a version, and the slots that they fill."""
    matching = [run for run in runs if run.version == version]
    if not matching:
        return [], {}
    main = fullest(matching)
    return matching, filled(matching, [(f"c{n}", r) for n in range(main.declared) for r in range(main.repeat)])


def previous(runs, run):
    earlier = runs[runs.index(run) + 1 :]
    return fullest([each for each in earlier if each.shard == run.shard and each.cases])
