"""Read YAML so that no unquoted value changes its spelling.

YAML's own rules turn `1.10` into 1.1, `007` into 7 and `2024-01-01` into a date, which would silently change an input
or an expected answer. Here they stay text. ruamel.yaml is slow to import, so that waits until a YAML file is read.
"""

import re
from collections.abc import Iterator
from copy import deepcopy
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from evalstand.base.errors import UsageError
from evalstand.tables import limits
from evalstand.tables.data_file import DataFile
from evalstand.tables.documents import as_row, find_rows, row_places
from evalstand.tables.rows import Row, excerpt

if TYPE_CHECKING:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError
    from ruamel.yaml.nodes import Node

# No leading zero or plus sign, and at most 1,000 digits, since Python refuses to convert very long integers.
_INTEGER = r"0|-?[1-9][0-9]{0,999}"
_DECIMAL = r"-?[0-9]+\.[0-9]+"
_TYPES_OF_WORDS = {
    **dict.fromkeys(["true", "True", "TRUE", "false", "False", "FALSE"], "bool"),
    **dict.fromkeys(["", "~", "null", "Null", "NULL"], "null"),
    "<<": "merge",
}


class _YamlDocument(NamedTuple):
    """One of a file's documents, which `---` separates: its value, and the tree of nodes that knows its lines."""

    node: "Node"
    value: Any


def read_yaml(file: DataFile) -> Iterator[Row]:
    """Yield the rows of each document's list. In a file of several documents, one that is an object is itself a row."""
    name = file.name
    documents = _load_documents(file)
    for document in documents:
        if len(documents) > 1 and isinstance(document.value, dict) and file.records is None:
            values, nodes = [document.value], [document.node]
        else:
            found = find_rows(document.value, file)
            values, nodes = found.items, _node_under(document.node, found.keys).value
        places = row_places(name, [node.start_mark.line + 1 for node in nodes])
        for value, place in zip(values, places, strict=True):
            if value is not None:
                # Copied, or rows that use one anchor would share a list that a task may change.
                yield as_row(deepcopy(value), place)


def _node_under(node: "Node", keys: list[str]) -> "Node":
    """Return the node that these keys lead to."""
    for key in keys:
        children = {key_node.value: value_node for key_node, value_node in node.value if key_node.id == "scalar"}
        node = children[key]
    return node


def _load_documents(file: DataFile) -> list[_YamlDocument]:
    """Parse the file, and return the documents that are not empty."""
    from ruamel.yaml.error import MarkedYAMLError
    from ruamel.yaml.reader import ReaderError

    text = file.text()
    yaml = _new_parser()
    try:
        nodes = list(yaml.compose_all(text))
        _require_modest_aliases(file.name, nodes)
        documents = [_YamlDocument(node, yaml.constructor.construct_document(node)) for node in nodes]
    except UsageError:
        raise
    except RecursionError:
        raise limits.too_deep(file.name) from None
    except MarkedYAMLError as error:
        raise _syntax_error(file.name, text, error) from None
    except ReaderError as error:
        raise _invalid_at(file.name, text, error.position, error.reason) from None
    except Exception as error:  # a tag on the wrong kind of value raises whatever its constructor meets
        raise UsageError(f"{file.name}: a value cannot be read ({error}). Check its !! tags and keys.") from None
    return [document for document in documents if document.value is not None]


def _new_parser() -> "YAML":
    """Return a safe parser that gives unquoted values their types by `_type_of_unquoted`."""
    from ruamel.yaml import YAML
    from ruamel.yaml.nodes import ScalarNode
    from ruamel.yaml.resolver import VersionedResolver
    from ruamel.yaml.tag import Tag

    class SpellingResolver(VersionedResolver):
        """Choose the type of each value that has no tag."""

        def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
            is_unquoted = kind is ScalarNode and implicit[0]
            if is_unquoted:
                return Tag(suffix=f"tag:yaml.org,2002:{_type_of_unquoted(value)}")
            return super().resolve(kind, value, implicit)

    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver = SpellingResolver
    return yaml


def _type_of_unquoted(text: str) -> str:
    """Return YAML's name for a value's type. It is a number only if that number would be written back the same way."""
    if re.fullmatch(_INTEGER, text):
        return "int"
    if re.fullmatch(_DECIMAL, text) and repr(float(text)) == text:
        return "float"
    return _TYPES_OF_WORDS.get(text, "str")


class _ExpandedSize(NamedTuple):
    """What a list or an object would hold if each alias in it were written out."""

    values: int
    characters: int


def _require_modest_aliases(name: str, documents: list["Node"]) -> None:
    """Refuse a file whose aliases stand for too much, or for a value that holds itself.

    An alias is the same node as its anchor, and each node is measured once, so the time follows the file's own size.
    """
    from ruamel.yaml.nodes import ScalarNode, SequenceNode

    sizes: dict[int, _ExpandedSize] = {}  # by the node's id
    entered: set[int] = set()

    def measure(nodes: list["Node"]) -> _ExpandedSize:
        """Add up these nodes and all that is inside them."""
        values, characters = len(nodes), 0
        for node in nodes:
            if isinstance(node, ScalarNode):
                characters += len(node.value)
                continue
            if id(node) not in sizes:
                if id(node) in entered:
                    line = node.start_mark.line + 1
                    raise UsageError(f"{name} line {line}: the value holds an alias of itself. Write it out.")
                entered.add(id(node))
                # A mapping's value is a list of (key, value) pairs.
                children = node.value if isinstance(node, SequenceNode) else list(chain.from_iterable(node.value))
                sizes[id(node)] = measure(children)
            values += sizes[id(node)].values
            characters += sizes[id(node)].characters
        if values > limits.MOST_VALUES or characters > limits.LARGEST_WHOLE:
            raise UsageError(
                f"{name} has aliases that stand for more than {limits.MOST_VALUES:,} values or "
                f"{limits.LARGEST_WHOLE:,} characters. Give what the rows share to the task instead."
            )
        return _ExpandedSize(values, characters)

    measure(documents)


def _syntax_error(name: str, text: str, error: "MarkedYAMLError") -> UsageError:
    """Return the error for a fault that the parser found, at the line that the user has to change."""
    # An open quote or bracket, or a key without its colon, is noticed only on a later line.
    began_earlier = error.context_mark and re.search("quoted|flow|simple key", error.context or "")
    if began_earlier:
        return _invalid_at(name, text, error.context_mark.index, f"{error.context}, {error.problem}")
    mark = error.problem_mark or error.context_mark
    return _invalid_at(name, text, mark.index, error.problem or error.context)


def _invalid_at(name: str, text: str, index: int, problem: str) -> UsageError:
    """Return the error for invalid YAML, quoting the line that holds the character at `index`."""
    number = text.count("\n", 0, index) + 1
    line = text.split("\n")[number - 1]
    return UsageError(
        f"{name} line {number} is not valid YAML ({problem}): {excerpt(line)}. Indent with plain spaces, "
        "give each key once, and put quotes around text that holds ': ' or starts with a symbol."
    )
