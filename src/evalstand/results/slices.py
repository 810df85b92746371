"""Which rows and cases of a table of facts are in each slice, for the metadata keys that are a way to group them."""

from array import array
from collections.abc import Collection

from evalstand.results.facts import Facts, SliceName, can_group


def rows_by_slice(facts: Facts) -> "dict[str, dict[str, array[int]]]":
    """Return the rows that have each value of each key, in the order that keys and values first appear."""
    names = facts.slices.entries.name
    if not names:
        return {}
    rows = {name: array("I") for name in dict.fromkeys(names)}
    for name, row in zip(names, facts.slices.rows(), strict=True):
        rows[name].append(row)
    return {
        key: {value: rows[SliceName(key, value)] for value in values}
        for key, values in _values_by_key(rows).items()
        if SliceName(key, None) not in rows and can_group(values)
    }


def cases_by_slice(facts: Facts) -> dict[str, dict[str, set[int]]]:
    """Return the numbers of the cases that have each value of each key."""
    return {
        key: {value: set(map(facts.case.__getitem__, rows)) for value, rows in by_value.items()}
        for key, by_value in rows_by_slice(facts).items()
    }


def lacks_slice_values(facts: Facts) -> bool:
    """Return whether a key might group these rows, although the Run that some came from had too many values for it."""
    names = set(facts.slices.entries.name)
    return any(SliceName(key, None) in names and can_group(values) for key, values in _values_by_key(names).items())


def _values_by_key(names: Collection[SliceName]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {name.key: [] for name in names}
    for name in names:
        if name.value is not None:
            values[name.key].append(name.value)
    return values
