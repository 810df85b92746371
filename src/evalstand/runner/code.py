"""Names that have moved."""

from evalstand.runner.user_code import is_user_path as is_users  # noqa: F401 - FORWARD
from evalstand.runner.user_code import package_folders  # noqa: F401 - FORWARD
from evalstand.runner.user_code import user_module_files as loaded_modules  # noqa: F401 - FORWARD
