"""YAML, read so that no unquoted value changes its spelling."""

import re
from collections.abc import Iterator
from copy import deepcopy
from itertools import chain
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.tables import limits
from evalstand.tables.data_file import DataFile
from evalstand.tables.documents import as_row, find_rows, places
from evalstand.tables.rows import Row, excerpt

_WORDS = {
    **dict.fromkeys(["true", "True", "TRUE", "false", "False", "FALSE"], "bool"),
    **dict.fromkeys(["", "~", "null", "Null", "NULL"], "null"),
    "<<": "merge",
}


def read_yaml(source: DataFile) -> Iterator[Row]:
    name, documents = source.name, _documents(source)
    for node, document in documents:
        if len(documents) > 1 and isinstance(document, dict) and source.records is None:
            nodes, values = [node], [document]
        else:
            keys, values = find_rows(document, source)
            for key in keys:
                node = {k.value: v for k, v in node.value if k.id == "scalar"}[key]
            nodes = node.value
        for value, place in zip(values, places(name, [each.start_mark.line + 1 for each in nodes]), strict=True):
            if value is not None:
                # Copied, or rows that use one anchor would share a list that a task may change.
                yield as_row(deepcopy(value), place)


def _kind(text: str) -> str:
    """The type of an unquoted value. It is a number only if that number would be written back the same way."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,999}", text):
        return "int"
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and repr(float(text)) == text:
        return "float"
    return _WORDS.get(text, "str")


def _require_modest(name: str, documents: list[Any]) -> None:
    """Measure the nodes as if each alias were written out, in time that follows the file's own size."""
    sizes: dict[int, tuple[int, int] | None] = {}  # values and characters, by id; None while inside it

    def measure(nodes: list[Any]) -> tuple[int, int]:
        values, characters = len(nodes), 0
        for node in nodes:
            if node.id != "scalar" and id(node) not in sizes:
                sizes[id(node)] = None
                sizes[id(node)] = measure(node.value if node.id == "sequence" else list(chain(*node.value)))
            if (size := (0, len(node.value)) if node.id == "scalar" else sizes[id(node)]) is None:
                raise UsageError(
                    f"{name} line {node.start_mark.line + 1}: the value holds an alias of itself. Write it out."
                )
            values, characters = values + size[0], characters + size[1]
        if values > limits.MOST_VALUES or characters > limits.LARGEST_WHOLE:
            raise UsageError(
                f"{name} has aliases that stand for more than {limits.MOST_VALUES:,} values or "
                f"{limits.LARGEST_WHOLE:,} characters. Give what the rows share to the task instead."
            )
        return values, characters

    measure(documents)


def _documents(source: DataFile) -> list[tuple[Any, Any]]:
    """The node, which knows its lines, and the value of each document that is not empty."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError
    from ruamel.yaml.nodes import ScalarNode
    from ruamel.yaml.reader import ReaderError
    from ruamel.yaml.resolver import VersionedResolver
    from ruamel.yaml.tag import Tag

    class Resolver(VersionedResolver):
        def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
            if kind is ScalarNode and implicit[0]:
                return Tag(suffix=f"tag:yaml.org,2002:{_kind(value)}")
            return super().resolve(kind, value, implicit)

    text = source.text()
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver = Resolver
    try:
        nodes = list(yaml.compose_all(text))
        _require_modest(source.name, nodes)
        documents = [(node, yaml.constructor.construct_document(node)) for node in nodes]
    except UsageError:
        raise
    except RecursionError:
        raise limits.too_deep(source.name) from None
    except MarkedYAMLError as error:
        # An open quote or bracket, or a key without its colon, is noticed only on a later line.
        began_earlier = error.context_mark and re.search("quoted|flow|simple key", error.context or "")
        index = (error.context_mark if began_earlier or not error.problem_mark else error.problem_mark).index
        problem = f"{error.context}, {error.problem}" if began_earlier else error.problem or error.context
    except ReaderError as error:
        index, problem = error.position, error.reason
    except Exception as error:  # a tag on the wrong kind of value raises whatever its constructor meets
        raise UsageError(f"{source.name}: a value cannot be read ({error}). Check its !! tags and keys.") from None
    else:
        return [(node, value) for node, value in documents if value is not None]
    number = text.count("\n", 0, index) + 1
    line = text.split("\n")[number - 1]
    raise UsageError(
        f"{source.name} line {number} is not valid YAML ({problem}): {excerpt(line)}. Indent with plain spaces, "
        "give each key once, and put quotes around text that holds ': ' or starts with a symbol."
    )
