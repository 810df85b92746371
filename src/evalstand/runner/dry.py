"""Names that have moved."""

from dataclasses import asdict
from typing import Any

from evalstand.runner import reuse


def dry_run(workspace: Any, plans: Any) -> Any:  # FORWARD
    return [asdict(each) for each in reuse.dry_run(workspace, plans)]
