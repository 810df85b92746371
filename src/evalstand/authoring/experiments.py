"""Moved."""

from evalstand.authoring.declarations import Experiment, experiment  # noqa: F401 - FORWARD
