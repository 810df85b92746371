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
        ("It is 5/8.", 0.625),
        ("10 / 16", "5/8"),
        ("1/3", 1 / 3),
        ("1/3", Fraction(2, 6)),
        (r"\boxed{-\dfrac{3}{4}}", -0.75),
        (r"\frac12", 0.5),
        (r"2\frac{1}{2}", 2.5),
        ("2 1/2 cups", 2.5),
        ("2½", 2.5),
        ("¾", 0.75),
        (r"60 \frac{\text{km}}{\text{h}}", 60),
        ("$5/day", 5),
        (r"2 \times 10^{6}", 2_000_000),
        ("2.5 x 10^-3", 0.0025),
        ("2·10⁶", 2_000_000),
        ("2^10", 1024),
        ("2**-1", 0.5),
        (r"90^\circ", 90),
        (r"90^{\circ}", 90),
        ("90 000", 90_000),
        ("1\u00a0234\u00a0567.5", 1_234_567.5),
        (r"90\,000", 90_000),
        ("90'000", 90_000),
        ("1,00,000", 100_000),
        ("in 2020 100 came", 100),
        ("$2.5 million", 2_500_000),
        (r"3 \text{ Billion}", 3 * 10**9),
        ("2 hundred thousand", 200_000),
        ("2 million 500 thousand", 2_500_000),
        ("5 millionaires", 5),
        ("Prices:\n- 4 for pears\n- 5 for figs", 5),
        ("16 eggs - 3", 3),
        ("3 in all", 3),
        ("$3 overall", 3),
        ("$5M", 5_000_000),
        ("$5 M", 5_000_000),
        ("$5 Monday", 5),
        ("**2** million", 2_000_000),
        ("2 **million**", 2_000_000),
        (r"$\boxed{2}$ million", 2_000_000),
        ("a 2-million budget", 2_000_000),
        ("1÷8", 0.125),
        (r"1 \div 8", 0.125),
        ("40k", 40_000),
        ("5m", 5),
        ("答案是3万5000元", 35_000),
        ("1億2000万", 120_000_000),
        ("5千克", 5),
        ("3 млн", 3_000_000),
        ("٣٫٥", 3.5),
        ("١٬٢٠٠", 1200),
        ("１，２００．５", 1200.5),
        ("‑5", -5),
        ("答案是负5", -5),
        ("It is negative 5.", -5),
        ("8 minus 5", 5),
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


@pytest.mark.parametrize("compare", [close_to(), last_number])
@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("1/8", "5/8"),
        (r"\frac{3}{4}", r"\frac{1}{4}"),
        (r"2 \times 10^{6}", r"9 \times 10^{6}"),
        ("90 000", "4 000"),
        ("2 million", 2),
        ("3万", 3),
        ("10²", 10),
        ("2½", 2),
        ("‐5", 5),
    ],
)
def test_part_of_a_number_is_not_taken_for_the_whole(compare, output, expected):
    assert compare(output, expected).passed is False


UNCERTAIN = [
    "7,5",
    "7{,}5",
    "1,2345",
    "1.234,56",
    "1 234,567",
    "1.2.3",
    "3:30",
    "2024-05-01",
    "1/2/2024",
    "5/0",
    "300K",
]
UNCERTAIN += [
    "2π",
    "2 pi",
    "pi/2",
    "x/2",
    "(a+b)/2",
    "√2",
    "sqrt(2)",
    "2^n",
    "2^0.5",
    "101_2",
    "3分之2",
    "2 and a half",
    "2 thirds",
    "2 eighths",
    "2 dozen",
    "1 over 2",
    "1 out of 2",
    "the square root of 2",
    "3·2",
    "2i",
    "- 2",
    "x = − 2",
    "\n  - 2",
]
UNCERTAIN += [
    r"2\pi",
    r"2\sqrt{3}",
    r"\sqrt[3]{2}",
    r"\frac{\pi}{2}",
    r"\frac{\sqrt{3}}{2}",
    r"0.\overline{3}",
    r"\log_2 8",
]


@pytest.mark.parametrize("compare", [close_to(abs_tol=10**9), last_number])
def test_a_number_that_is_not_certain_fails_as_an_output_and_is_an_error_as_expected(compare):
    for text in UNCERTAIN:
        assert "with certainty" in compare(f"So it is {text}.", 2).metadata["reason"], text
        assert "Give the case" in compare("2", text).error, text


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


@given(st.text(alphabet="019٤,.-−+eEx$^{}\\_ /*万k²½"))
def test_any_text_with_a_number_equals_itself(text):
    assert last_number(text, text).passed is not False
    assert close_to()(text, text).passed is not False
