"""Names that have moved."""

from evalstand.runner.load import Declarations as Declared  # noqa: F401 - FORWARD
from evalstand.runner.load import add_declaration  # noqa: F401 - FORWARD
