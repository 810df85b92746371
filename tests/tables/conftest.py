"""Fixtures that save a file in the current folder and read it as a user would."""

from pathlib import Path

import pytest

from evalstand import dataset
from evalstand.base.errors import UsageError


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(name, content, **arguments):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(dataset(tmp_path / name, **arguments))

    return read


@pytest.fixture
def refusal(read):
    def refusal(name, content, **arguments):
        with pytest.raises(UsageError) as caught:
            read(name, content, **arguments)
        return str(caught.value)

    return refusal
