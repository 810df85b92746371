"""What an agent did, as JSON data."""

from base64 import b64encode
from typing import Any

from evalstand.results.json_data import jsonable


def evidence_data(stored: dict[str, Any]) -> dict[str, Any]:
    files = [each | {"data": b64encode(each["data"]).decode(), "size": len(each["data"])} for each in stored["files"]]
    names = ("scorer_name", "value", "passed", "error", "metadata")
    checks = [dict(zip(names, row, strict=False)) for row in stored["checks"]]
    return dict(jsonable(stored | {"files": files, "checks": checks}, set()))
