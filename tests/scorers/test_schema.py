"""json_schema."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from evalstand.base.errors import UsageError
from evalstand.scorers import json_schema

ORDER = {
    "type": "object",
    "required": ["items"],
    "properties": {"items": {"type": "array", "items": {"$ref": "#/$defs/price"}}},
    "$defs": {"price": {"type": "number", "multipleOf": 0.01}},
}


@dataclass
class Order:
    items: tuple


@pytest.mark.parametrize(
    "output", [{"items": [1]}, Order((1, 2)), '{"items": [19.99]}', 'Here:\n```json\n{"items": []}\n```']
)
def test_a_valid_value_or_text_passes(output):
    score = json_schema(ORDER)(output)
    assert (score.value, score.passed) == (1, True)


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ({"items": [1, "2"]}, "At $.items[1]: '2' is not of type 'number'."),
        ({"items": [0.001]}, "At $.items[0]: 0.001 is not a multiple of 0.01."),
        ("{}", "At $: 'items' is a required property."),
        (None, "At $: None is not of type 'object'."),
        ('{"items": [NaN]}', "The output is not JSON: NaN is not a JSON number."),
        ({"items": {1}}, "The output is not JSON: it holds a value of type set."),
        ('```json\n{"items" 1}\n```', "The output is not JSON: Expecting ':' delimiter: line 1 column 10 (char 9)."),
    ],
)
def test_the_reason_names_the_path_and_the_fault(output, reason):
    score = json_schema(ORDER)(output)
    assert (score.passed, score.metadata["reason"]) == (False, reason)


def test_a_huge_value_does_not_crowd_the_fault_out_of_the_reason():
    assert json_schema(ORDER)({"items": "x" * 10_000}).metadata["reason"].endswith("… is not of type 'array'.")


def test_prose_does_not_pass_a_schema_that_forgot_its_type():
    assert json_schema({"required": ["items"]})("Sorry, I cannot.").passed is False


def test_plain_text_is_the_value_when_the_schema_describes_a_string():
    postcode = json_schema({"type": "string", "pattern": r"^\d{5}$"})
    assert [postcode(text).passed for text in ["02134", "12345", '"12345"', "123"]] == [True, True, True, False]
    assert json_schema({"enum": ["yes", "no"]})("yes").passed is True


@pytest.mark.parametrize(
    ("items", "passed"),
    [([1, True, [1], [True]], True), ([1, 1.0], False), ([{"a": 1, "b": 2}, {"b": 2, "a": 1}], False)],
)
def test_items_are_unique_by_json_equality(items, passed):
    assert json_schema({"uniqueItems": True})(items).passed is passed


def test_the_draft_that_a_schema_names_is_followed():
    pair = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "items": [{"type": "string"}, {"$ref": "#/definitions/n"}],
        "definitions": {"n": {"type": "integer"}},
    }
    assert json_schema(pair)(["a", 1]).passed is True
    assert json_schema(pair)(["a", "b"]).passed is False


def test_a_loop_of_references_is_not_blamed_on_the_model():
    assert "loop" in json_schema({"$ref": "#"})({}).error


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"properties": {"n": {"type": "int"}}}, r"\$\.properties\.n\.type.*'int'"),
        ({"pattern": "("}, r"\$\.pattern"),
        ({"$schema": 7}, "7 is not of type 'string'"),
        ({"type": int}, "not JSON"),
        ({"items": {"$ref": "#/$defs/gone"}}, "defs/gone"),
        ("order.json", "'order.json'"),
        (None, "as a dict"),
    ],
)
def test_a_bad_schema_is_refused_when_declared(schema, message):
    with pytest.raises(UsageError, match=message):
        json_schema(schema)


def test_a_remote_reference_is_never_fetched():
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/schema.json"
        try:
            with pytest.raises(UsageError, match="nothing is fetched"):
                json_schema({"properties": {"n": {"$ref": url}}})
            under_unknown_keyword = json_schema({"$ref": "#/parts/n", "parts": {"n": {"$ref": url}}})
            assert "nothing is fetched" in under_unknown_keyword({}).error
            assert json_schema({"$schema": url, "type": "object"})({}).passed is True
        finally:
            server.shutdown()
    assert requests == []
