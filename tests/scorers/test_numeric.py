"""parse_number, close_to and last_number."""

import decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalstand.base.errors import UsageError
from evalstand.scorers import close_to, last_number, parse_number


@pytest.mark.parametrize(
    ("value", "number"),
    [
        ("$1,200", 1200),
        ("−8", -8),
        ("-$8", -8),
        ("$-8", -8),
        ("- 8", 8),
        ("12.5%", 12.5),
        ("GPT-4.1 says 7.", 7),
        ("2.5e-3", 0.0025),
        ("答案是8。", 8),
        (1e22, 1e22),
        (Fraction(1, 4), 0.25),
        (decimal.Decimal("1.5"), 1.5),
    ],
)
def test_parse_number_reads_the_one_number(value, number):
    assert parse_number(value) == number
    assert type(parse_number(value)) is float


@pytest.mark.parametrize(
    "value", [None, True, "", "ten", "3 or 4", "1,23", "0,125", "2,000kg", "GPT-4", "1e999", float("nan"), float("inf")]
)
def test_parse_number_gives_none_rather_than_guess(value):
    assert parse_number(value) is None


def test_close_to_is_exact_at_the_edge_of_a_tolerance():
    assert close_to(abs_tol=0.01)(10.0, 9.99).passed is True
    assert close_to(abs_tol=0.01)("10.0000001", 9.99).passed is False
    assert close_to(rel_tol=0.1)(0.9, 1).passed is True
    assert close_to(rel_tol=0.1)(0.89, 1).metadata["reason"] == "The output's number is 0.89, not within 0.1 of 1."


@pytest.mark.parametrize("big", [2**53, 10**200, 10**5000], ids=["past floats", "past the precision", "past str"])
def test_close_to_tells_large_integers_apart(big):
    assert close_to()(big + 1, big).passed is False
    assert close_to()(big, big).passed is True


def test_close_to_ignores_the_decimal_precision_that_a_task_set():
    with decimal.localcontext(prec=1):
        assert close_to(abs_tol=10)(114, 100).passed is False


def test_close_to_says_why_it_read_no_number():
    assert "more than one" in close_to()("3 or 4", 3).metadata["reason"]
    assert "no free-standing number" in close_to()("three", 3).metadata["reason"]


@pytest.mark.parametrize("tolerance", [-0.1, float("nan"), "1%", None, True])
def test_a_bad_tolerance_is_refused_when_declared(tolerance):
    with pytest.raises(UsageError, match="rel_tol"):
        close_to(rel_tol=tolerance)


@pytest.mark.parametrize("compare", [close_to(), last_number])
@pytest.mark.parametrize("expected", [None, "", "three", float("nan")])
def test_an_expected_value_without_a_number_is_a_fault_of_the_dataset(compare, expected):
    assert "Give the case" in compare("3", expected).error


@pytest.mark.parametrize(
    ("output", "number"),
    [
        ("9 * 2 gives **18**", 18),
        ("__18__", 18),
        (r"So $\boxed{18}$.", 18),
        (r"\boxed{-\$1{,}250}", -1250),
        (r"\boxed{1,\!250}", 1250),
        (r"17.9\approx18", 18),
        (r"18 \text{ cm}^2", 18),
        ("18 m^{2}", 18),
        ("18 m²", 18),
        ("18 tons of CO2", 18),
        ("It is $1,234.50.", 1234.5),
        ("16-3", 3),
        ("16 - 3", 3),
        ("(8+8)-3", 3),
        ("10–12", 12),
        ("3x4", 4),
        ("-5", -5),
        ("x=−5", -5),
        ("**-5**", -5),
        ("18.0", 18),
        ("1,2,3", 3),
        ("-1,2,3", 3),
        ("1.5,2.5", 2.5),
        ("1,2345", 2345),
        ("12kg", 12),
        ("1,000kg", 1000),
        ("about .5", 0.5),
        ("Rs.50", 50),
        ("well...5", 5),
        ("1e3", 1000),
        ("0", 0),
    ],
)
def test_last_number_reads_what_chat_models_write(output, number):
    assert last_number(output, number).passed is True


def test_last_number_reads_the_expected_side_in_the_same_way():
    assert last_number(1250, "50 * 25 = 1250\n#### 1,250").passed is True


def test_last_number_fails_with_what_it_read():
    score = last_number("18, or rather 180", 18)
    assert (score.passed, score.metadata["reason"]) == (False, "The last number is 180, not 18.")
    assert last_number("No idea", 18).metadata["reason"] == "The output holds no number."
    assert last_number("9007199254740993", "9007199254740992").passed is False


@given(st.integers(), st.integers(0, 99))
def test_any_amount_is_read_back_from_a_sentence(units, cents):
    assert last_number(f"After 3 days: ${units:,}.{cents:02}.", f"{units}.{cents:02}").passed is True


@given(st.text(alphabet="019٤,.-−+eEx$^{}\\_ "))
def test_any_text_with_a_number_equals_itself(text):
    assert last_number(text, text).passed is not False
    assert close_to()(text, text).passed is not False
