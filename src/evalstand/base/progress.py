"""How far a Run has come. The runner writes it, and a display reads it from another thread."""

import time
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Progress:
    name: str
    to_execute: int
    waiting: dict[object, str]  # the model calls that are waiting to retry, and why
    carried: int = 0
    warnings: list[str] = field(default_factory=list)  # that cannot wait for the summary
    started: float = field(default_factory=time.monotonic)
    statuses: Counter[str] = field(default_factory=Counter)
    finished: int = 0
