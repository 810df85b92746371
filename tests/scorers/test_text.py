"""exact, normalised_exact, contains and regex_match."""

import re

import pytest

from evalstand.authoring.scoring import bind_scorer
from evalstand.base.errors import UsageError
from evalstand.scorers import contains, exact, normalised_exact, regex_match


@pytest.mark.parametrize(
    ("output", "expected", "passed"),
    [("Lima", "Lima", True), ("lima", "Lima", False), (2, 2.0, True), (0, 0, True), ("", "", True), (None, "", False)],
)
def test_exact_is_python_equality(output, expected, passed):
    score = exact(output, expected)
    assert (score.value, score.passed) == (float(passed), passed)


def test_exact_never_passes_a_case_without_an_expected_value():
    assert "no expected value" in exact(None, None).error
    score = exact("Lima", None)
    assert score.passed is False
    assert "no expected value" in score.metadata["reason"]


def test_exact_compares_arrays_whole_without_broadcasting():
    np = pytest.importorskip("numpy")
    assert exact(np.int64(3), 3).passed is True
    assert exact(np.float32(0.5), 0.25).passed is False
    assert exact(np.array([1, 2]), [1, 2]).passed is True
    assert exact({"v": [np.array([1, 2])]}, {"v": [np.array([1, 2])]}).passed is True
    assert exact(np.array([1, 2]), np.array([1, 3])).passed is False
    assert exact(np.array([1, 2]), np.array([1, 2, 3])).passed is False
    assert exact(np.array([1, 1]), 1).passed is False
    assert exact(np.array([]), "x").passed is False


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ('  "LA  Paz."\n', "la paz"),
        ("<La Paz>", "La Paz"),
        ("<7>", 7),
        ("ﬁve", "FIVE"),
        ("–8", "-8"),
        ("−8", -8),
        ("(.25).", ".25"),
        ("...8", "8"),
        ("?", "?"),
        (b"Lima", "lima"),
        ("上海。", "上海"),
        ("「大阪」", "大阪"),
        ("上海、北京", "上海，北京"),
        ("¡Claro!", "claro"),
        ("„Ja“", "ja"),
        ("दिल्ली।", "दिल्ली"),
        ("نعم؟", "نعم"),
        ("we don’t ship", "We don't ship"),
        ("e‑mail", "e-mail"),
        ("10–12", "10-12"),
        ("this – that", "this - that"),
        ("yes—no", "yes — no"),
        ("Lis\u00adbon\u200b", "Lisbon"),
        ("½", "1/2"),
    ],
)
def test_normal_form_ignores_case_spacing_and_surrounding_punctuation(output, expected):
    assert normalised_exact(output, expected).passed is True


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (".8", "8"),
        ("–8", "8"),
        ("–$8", "$8"),
        ("<8", ">8"),
        ("<=8", ">=8"),
        ("x < y", "x > y"),
        ("x != y", "x = y"),
        (":(", ":)"),
        (None, "?"),
        ("10²", "102"),
        ("2½", "21/2"),
        ("5‰", "5"),
        ("是.5", "是5"),
        ("。", "、"),
    ],
)
def test_normal_form_keeps_punctuation_that_carries_meaning(output, expected):
    assert normalised_exact(output, expected).passed is False


@pytest.mark.parametrize("expected", [None, "", " "])
def test_normalised_exact_cannot_measure_without_an_expected_value(expected):
    assert "Give the case" in normalised_exact(None, expected).error


def test_long_text_has_the_same_normal_form_as_short_text():
    assert normalised_exact("cafe\u0301 " * 5000, "CAFÉ " * 5000).passed is True


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("It was 1730", 73),
        ("73.5", 73),
        ("0.73", 73),
        ("5/73", 73),
        ("73,000", 73),
        ("It is -73", 73),
        ("I cannot know", "no"),
        ("किताब", "ताब"),
    ],
)
def test_contains_finds_part_of_a_word_unless_asked_for_words(output, expected):
    assert contains(output, expected).passed is True
    score = contains(output, expected, words=True)
    assert score.passed is False
    assert "inside a longer word" in score.metadata["reason"]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Not now. No.", "no"),
        ("It is **La Paz**!", "la paz"),
        ("Lima's port", "Lima"),
        ("It costs $73.", 73),
        ("pages 70-73", 73),
        ("It is -7.5", -7.5),
        ("Sorry, we don’t ship there.", "don't ship"),
        ("I write C++ daily", "c++"),
        ("首都は東京です", "東京"),
    ],
)
def test_contains_finds_whole_words_beside_punctuation(output, expected):
    assert contains(output, expected, words=True).passed is True


def test_contains_is_a_scorer_both_bare_and_with_options():
    offered = ("I cannot know", "no", None, None)
    assert bind_scorer(contains)(offered).passed is True
    assert bind_scorer(contains())(offered).passed is True
    assert bind_scorer(contains(words=True))(offered).passed is False


def test_contains_given_one_value_says_how_to_look_for_fixed_text():
    with pytest.raises(UsageError, match=r"'Lima'.*regex_match"):
        contains("Lima")


@pytest.mark.parametrize("expected", [None, "", "?!"])
def test_contains_fails_an_empty_expected_value_with_a_reason(expected):
    score = contains("Really?!", expected)
    assert score.passed is False
    assert "expected value" in score.metadata["reason"]


def test_regex_match_searches_unless_asked_for_a_full_match():
    assert regex_match(r"\d+")("gate 12").passed is True
    assert regex_match(r"\d+", full=True)("gate 12").passed is False
    assert regex_match(re.compile("ok", re.IGNORECASE), full=True)("OK").passed is True


def test_regex_match_fails_a_task_that_returned_nothing():
    assert regex_match(".*")(None).passed is False


@pytest.mark.parametrize("pattern", ["(", b"a", 5, None])
def test_a_bad_pattern_is_refused_when_declared(pattern):
    with pytest.raises(UsageError, match=re.escape(repr(pattern))):
        regex_match(pattern)
