"""Names that have moved."""

from typing import Any

from evalstand.runner.batch import run_batch
from evalstand.runner.rescore import plan_accept


def accept(workspace: Any, reader: Any, stored: Any, listener: Any) -> Any:  # FORWARD
    return run_batch(workspace, plan_accept(workspace, reader, stored), listener)
