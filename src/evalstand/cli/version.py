"""`evalstand version`."""

from evalstand.base.version import __version__
from evalstand.cli.common import Invocation, command
from evalstand.record.schema import FORMAT


@command("evalstand version --json")
def version(invocation: Invocation) -> None:
    """Print the version. With --json, the Record format that it writes too."""
    invocation.say([f"evalstand {__version__}"])
    invocation.emit({"version": __version__, "record_format": FORMAT})
