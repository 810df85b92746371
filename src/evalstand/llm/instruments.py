"""The instruments are in `evalstand.instruments`."""

from evalstand.instruments import install  # noqa: F401 - FORWARD
