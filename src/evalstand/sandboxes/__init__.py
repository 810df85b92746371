"""A fresh place for each Attempt's files and commands. Give one to `experiment(sandbox=...)`.

`local` (hosted.py) is a temporary folder. `bubblewrap` (namespaces.py) and `container` (containers.py) add isolation
to it. All three run commands through processes.py, reach files through folders.py, and clean up through janitor.py.
"""

from evalstand.authoring.sandbox import CommandResult, Sandbox
from evalstand.sandboxes.containers import container
from evalstand.sandboxes.hosted import local
from evalstand.sandboxes.namespaces import bubblewrap

__all__ = ["CommandResult", "Sandbox", "bubblewrap", "container", "local"]
