"""Names that have moved."""

from evalstand.runner.user_code import (
    Failure,  # noqa: F401 - FORWARD
    failure_of,  # noqa: F401 - FORWARD
)
from evalstand.runner.user_code import user_frames as users_frames  # noqa: F401 - FORWARD
