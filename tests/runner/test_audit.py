"""The one audit hook, which listeners subscribe to and leave."""

import sys

import pytest

from evalstand.base import audit


def test_a_listener_gets_only_its_events_and_only_while_it_listens():
    heard = []
    with audit.listening(["test.wanted"], lambda event, arguments: heard.append((event, arguments))):
        sys.audit("test.wanted", 1)
        sys.audit("test.other", 2)
    sys.audit("test.wanted", 3)
    assert heard == [("test.wanted", (1,))]


def test_a_listener_that_leaves_takes_no_other_with_it():
    heard = []
    with audit.listening(["test.event"], lambda *_: heard.append("outer")):
        with audit.listening(["test.event"], lambda *_: heard.append("inner")):
            sys.audit("test.event")
        sys.audit("test.event")
    assert heard == ["outer", "inner", "outer"]


def test_a_listener_can_refuse_the_operation():
    def refuse(event, arguments):
        raise FileNotFoundError

    with audit.listening(["test.event"], refuse), pytest.raises(FileNotFoundError):
        sys.audit("test.event")


def test_the_origin_of_an_event_is_the_frame_that_raised_it():
    origins = []

    def nested():
        origins.append(audit.event_origin())

    with audit.listening(["test.event"], lambda *_: nested()):
        sys.audit("test.event")
    assert origins == [sys._getframe()]
    assert audit.event_origin() is None
