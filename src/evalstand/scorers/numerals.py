"""Find the numbers that are written in a text, each of them whole.

`5/8`, `2 \\times 10^6`, `90 000` and `3 million` are one number each. Where digits are part of something whose value is
not certain, such as `7,5`, `2\\pi` or `3:30`, all of that is one numeral with no value. So a part is never taken for
the whole. A comma separates thousands, and a point is the decimal mark.
"""

import re
from collections import deque
from collections.abc import Iterator
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from functools import cache
from math import isfinite

from evalstand.scorers.text import with_plain_numbers

# A context of our own, because a task may have changed the precision of the thread's.
ARITHMETIC = Context(prec=100, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])

# Latin, Greek and Cyrillic only: scripts without spaces put a number right next to a word.
_LETTER = r"[A-Za-zÀ-ÖØ-öø-\u052f]"

# Spellings that are made plain before the text is searched.

_PLAIN_SIGNS = str.maketrans("٫٬．／⁄∕÷−－﹣‐‑‒➖⋅＄￥", ".,.////-------·$¥")
_LATEX_SPACE = r"\\[,;: ]|(?<=\d)~"
_LATEX_COMMA = r"\{,\}|,\\!"
_FULL_WIDTH_COMMA = r"(?<=\d)，(?=\d{3}(?!\d))"
_SPACED_THOUSANDS = rf"""(?x)
    (?<![\d.,^/]) (?<!{_LETTER}) (?<!{_LETTER}-)
    \d{{1,3}} (?: [ \u00a0\u2009\u202f'’_] \d{{3}} (?!\d) )++
"""
_FRACTION_PART = r"\s*+ (?: \{ \s*+ (-? [\d.,]++) \s*+ \} | (\d) )"
_LATEX_FRACTION = rf"(?x) (?: (?<=\d) () )? \\[dtc]?frac {_FRACTION_PART} {_FRACTION_PART}"

_BULLET = r"(?m)^[ \t]*+[-–−][ ]++"

# Words of scale, by what they multiply by.
_SCALES = {
    10**2: r"hundreds?|百(?!分)|백",
    10**3: r"thousands?|tausend|mille|тыс(?:яч[аи]?)?|हज़ार|हजार|ألف|آلاف|千(?![克米瓦卡焦帕赫伏])|천",
    10**4: r"[万萬만]",
    10**5: r"lakhs?|लाख",
    10**6: r"million(?:s|en)?|mill[oó]n(?:es)?|milion[ei]|milh(?:ão|ões)|mio|mn|млн|миллион(?:а|ов)?|مليون|ملايين",
    10**7: r"crores?|करोड़",
    10**8: r"[亿億억]",
    10**9: r"billions?|milliard(?:s|en?)?|miliard[oi]|bilh(?:ão|ões)|bn|mrd|млрд|миллиард(?:а|ов)?|مليار",
    10**12: r"trillions?|billionen|bill[oó]n(?:es)?",
}
# What may stand between a number and its scale, as in `**2** million`, `\boxed{2}\text{ million}` and `2-million`.
_BEFORE_SCALE = r"(?: - | [*_`$}]{0,3} [ \u00a0]? (?: \*{1,3} | \\text\{[ ]? )? )"
_SCALE = rf"{_BEFORE_SCALE} (?i: {'|'.join(_SCALES.values())} ) (?: (?<!{_LETTER}) | (?!{_LETTER}) )"
# These are scales after a sum of money. Elsewhere `m` is a unit, and the capitals may be either.
_SCALE_LETTERS = {"k": 10**3, "m": 10**6, "b": 10**9}

_DIGITS = r"\d++ (?: [.,] \d++ )*+"  # with any separators: _WELL_FORMED judges them
_POWER = r"(?: \^ | \*\* ) (?: [-+]? \d{1,4} (?! \.?\d ) | [{(] [ ]? [-+]? \d{1,4} [ ]? [})] )"
_TIMES = r"[ ]? (?: [x×*·] | \\times | \\cdot ) [ ]?"
_BRACES = r"\{ (?: [^{}] | \{ (?: [^{}] | \{ [^{}]*+ \} )*+ \} )*+ \}"
_FORMULA = rf"\\ (?: [dtc]?frac | sqrt | binom | overline ) (?: \[\w\] )? (?: (?: {_BRACES} ){{1,2}}+ | [ ]? \S++ )"

# What makes the digits after it part of a formula.
_BEFORE = r"""
    (?: \\ (?: log | ln | sin | cos | tan | exp | pm ) (?: _ \{? \d++ \}? )?
      | \b (?: sqrt | log | ln | sin | cos | tan | exp ) \(
      | [√∛∜±] | \b root[ ]of
      | (?: (?<![^\n]) | [=≈:(\[{] [ *$]{0,4} | \b (?: is | was | equals ) [ *$]{1,4} ) [-–] (?=[ ])    # or a dash
      | (?: \\pi | π | \bpi | [)}] | \b[a-z] ) [ ]? /
      | \) \^
    )
    [ ({]{0,3}
"""
_OPERATOR_WORDS = r"(?: over | out[ ]of | divided[ ]by | to[ ]the[ ]power (?: [ ]of )? )"
_PARTS = r"(?: halves | (?: third | fourth | fifth | sixth | seventh | eighth | ninth | tenth | hundredth ) s )"
# What makes the digits before it part of a formula, a time, a date or a ratio.
_AFTER = rf"""
      (?: [ ]?/[ ]? | \^ | [:_·] | 分[之の] | [ ] {_OPERATOR_WORDS} [ ] ) [-({{]{{0,2}} {_DIGITS} [)}}]?
    | \^ (?! \{{? \\(?: circ | text ) ) (?: {_BRACES} | \S )
    | (?: {_TIMES} | [ ]?/[ ]? | [ ] )? (?: \\pi\b | π | pi\b | √\d*+ | (?=\\sqrt) {_FORMULA} )
    | \. (?=\\overline) {_FORMULA}
    | (?<=\d{{4}}) -\d\d?-\d\d?
    | i \b    # an imaginary number
    | {_BEFORE_SCALE} dozens? \b    # the answer may be the number of dozens, or of things
    | [ ] (?: and[ ]a[ ](?: half | quarter ) | squared | cubed | mil | {_PARTS} ) \b
"""

# The branches that set neither `digits` nor `formula` use up digits that are not numbers.
_NUMERAL = rf"""(?x)
      (?= [^\sA-Za-z] | [A-Za-z]{{1,8}}+ (?: \( | [ ]?/ | [ ][^A-Za-z] ) | root )    # for speed
      (?P<before> {_BEFORE} )?
      (?P<minus>
          (?<![\d)\]}}%\-–]) (?<!{_LETTER}) [-–]       # not a subtraction, a range or a hyphen
        | (?<!\d[ ]) \b (?i: minus | negative ) [ ]
        | [负負] | マイナス
      )?
      (?P<currency> \\? [$€£¥₹] )?
      (?: (?P<whole> \d++ ) [ ] (?= \d{{1,2}} / \d{{1,3}} (?![\d/]) ) )?    # the 2 of 2 1/2
      (?P<digits> (?: (?<![\d.)]) (?<!{_LETTER}) \. )? {_DIGITS} )       # .5, unless the point ends a sentence
      (?: (?P<exponent> [eE] [-+]? \d{{1,4}} (?!\d) )
        | [ ]? / [ ]? (?P<denominator> -? {_DIGITS} )
        | (?P<power> {_POWER} )
      )?
      (?: {_TIMES} 10 (?P<power_of_ten> {_POWER} ) )?
      (?: (?P<scales> (?: {_SCALE} ){{1,3}}+ )
          (?P<lesser> (?: [ ]? {_DIGITS} (?: {_SCALE} ){{1,3}}+ ){{0,5}}+ (?: {_DIGITS} )? )    # 3万5千
        | (?(currency) (?: [ \u00a0] (?= [KMB] (?![)&-]) ) )? )    # $5 M, but not the choices $5 B) $6
          (?P<scale_letter> [kKmMbB] ) (?! {_LETTER} | \d )
      )?
      (?P<after> (?: {_AFTER} )*+ )
      (?= (?P<unit> {_LETTER} )? )                     # a letter that follows at once: 12kg
    | (?P<formula> {_FORMULA} )
    | \\[A-Za-z]++                                     # the command in \approx18, so that it is not taken for a name
    | (?<!{_LETTER}) (?! (?<=\d) x \d )                # a name, as in CO2 and GPT-4.1; but not the x in 3x4
      {_LETTER}++ [-_]? \d++ (?: \.\d++ )*+
    | (?<= {_LETTER} | \}} ) \^ \{{? -? \d++           # the power of a unit: cm^2
    | (?: (?! minus | negative | Minus | Negative ) {_LETTER}{{2,}}+ (?! [\d(] | [ ]?/ ) [ ]? )    # any word, for speed
"""

# Digits that are one number, unlike 1.2.3 or 7,5.
_WELL_FORMED = r"""(?x)
    (?: (?!0) \d{1,3} (?: ,\d{3} )++           # with commas between the thousands
      | (?!0) \d{1,2} (?: ,\d\d (?=,) )++ ,\d{3}    # or as in India: 1,00,000
      | \d*+                                   # or without any
    )
    (?: \.\d++ )?
"""
# Digits that can only be a list: three or more short numbers, or several with decimal points.
_LIST = r"(?x) \d{1,2} (?: , (?!0\d) \d{1,2} (?!\d) ){2,}+ | \d++ \. \d++ (?: , \d++ \. \d++ )++"


class Numeral:
    """One number as it is written. Its value is worked out only when asked for, since most are passed over."""

    __slots__ = ("_match",)

    def __init__(self, match: re.Match[str]) -> None:
        self._match = match

    @property
    def text(self) -> str:
        return self._match[0]

    @property
    def has_unit(self) -> bool:
        """Whether a letter follows at once, as in `12kg`."""
        return bool(self._match["unit"]) or (self._match["scale_letter"] in ("m", "b") and not self._match["currency"])

    def value(self) -> Decimal | None:
        """Return the number, or None if it is not certain."""
        match = self._match
        if match["formula"] or match["before"] or match["after"]:
            return None
        number = _scaled(_magnitude(match), match)
        if not number.is_finite():
            return None
        return number.copy_negate() if match["minus"] else number

    def last_value(self) -> Decimal | None:
        """Return the number, or the last one of a list such as `1,2,3`."""
        digits = self._match["digits"]
        if digits and self.text.endswith(digits) and re.fullmatch(_LIST, digits):
            return Decimal(digits.rpartition(",")[2])
        return self.value()


def numerals_in(text: str) -> Iterator[Numeral]:
    """Yield the numerals of a text, in order."""
    for match in _compiled_numeral().finditer(_plain_spelling(_without_bullets(text))):
        # A formula without digits may be a unit, as miles over hours is.
        if match["digits"] or (match["formula"] and re.search(r"\d", match["formula"])):
            yield Numeral(match)


def last_numeral_in(text: str) -> Numeral | None:
    """Return the last numeral. Lines are searched from the end, unless there is LaTeX, which may span them."""
    text = _without_bullets(text)
    for part in [text] if "\\" in text else reversed(text.splitlines()):
        if last_only := deque(numerals_in(part), maxlen=1):
            return last_only[0]
    return None


@cache
def _compiled_numeral() -> re.Pattern[str]:
    return re.compile(_NUMERAL)


def _without_bullets(text: str) -> str:
    """Remove the dashes that begin the lines of a list. A single one may be a minus sign, so it stays, unindented."""
    if not any(dash in text for dash in ("- ", "– ", "− ")):
        return text
    plain, count = re.subn(_BULLET, "", text)
    return re.sub(_BULLET, "- ", text) if count == 1 else plain


def _plain_spelling(text: str) -> str:
    """Rewrite other scripts' signs, LaTeX's fractions and spaced thousands as they are typed in ASCII."""
    if not text.isascii():
        text = re.sub(_FULL_WIDTH_COMMA, ",", with_plain_numbers(text).translate(_PLAIN_SIGNS))
    if "\\" in text or "{" in text:
        text = re.sub(_LATEX_SPACE, " ", re.sub(_LATEX_COMMA, ",", text)).replace("\\div", "/")
    text = re.sub(_SPACED_THOUSANDS, lambda match: re.sub(r"\D", "", match[0]), text)
    return re.sub(_LATEX_FRACTION, _plain_fraction, text) if "frac" in text else text


def _plain_fraction(match: re.Match[str]) -> str:
    after_whole_number = "" if match[1] is None else " "
    return f"{after_whole_number}{match[2] or match[3]}/{match[4] or match[5]}"


# In what follows, a number that is not certain is NaN, which all arithmetic passes on.

_UNCERTAIN = Decimal("NaN")


def _decimal(digits: str, exponent: str = "") -> Decimal:
    if not re.fullmatch(_WELL_FORMED, digits.removeprefix("-")):
        return _UNCERTAIN
    return Decimal(digits.replace(",", "") + exponent)


def _magnitude(match: re.Match[str]) -> Decimal:
    """Return a numeral's value before its sign and its words of scale."""
    number = _decimal(match["digits"], match["exponent"] or "")
    if match["denominator"]:
        denominator = _decimal(match["denominator"])
        if match["whole"]:
            number = ARITHMETIC.fma(Decimal(match["whole"]), denominator, number)
        number = quotient(number, denominator)
    elif match["power"]:
        exponent = _exponent(match["power"])
        number = ARITHMETIC.power(number, abs(exponent))
        if exponent < 0:
            number = quotient(Decimal(1), number)
    if match["power_of_ten"]:
        number = ARITHMETIC.scaleb(number, _exponent(match["power_of_ten"]))
    return number


def _exponent(power: str) -> int:
    return int(power.strip("^*{}() "))


def quotient(numerator: Decimal, denominator: Decimal) -> Decimal:
    """Divide. A quotient that never ends is rounded to a float, so that `1/3` in text equals Python's `1 / 3`."""
    result = ARITHMETIC.divide(numerator, denominator)
    if len(result.as_tuple().digits) >= ARITHMETIC.prec and (rounded := float(result)) and isfinite(rounded):
        return Decimal(repr(rounded))
    return result


def _scaled(number: Decimal, match: re.Match[str]) -> Decimal:
    """Apply a numeral's letter or words of scale, and add the lesser parts that follow them."""
    if letter := match["scale_letter"]:
        if match["currency"] or letter == "k":
            return ARITHMETIC.multiply(number, _SCALE_LETTERS[letter.lower()])
        return number if letter.islower() else _UNCERTAIN
    if not match["scales"]:
        return number
    scale = _scale_of(match["scales"])
    number = ARITHMETIC.multiply(number, scale)
    for digits, words in re.findall(rf"(?x) ({_DIGITS}) (\D*+)", match["lesser"]):
        part = ARITHMETIC.multiply(_decimal(digits), _scale_of(words))
        if part.is_nan() or part >= scale:
            return _UNCERTAIN
        number, scale = ARITHMETIC.add(number, part), _scale_of(words)
    return number


def _scale_of(words: str) -> int:
    """Return the product of some words of scale, as of `hundred thousand`."""
    product = 1
    for found in re.finditer(f"(?x){_SCALE}", words):
        word = re.sub(rf"(?x) \A {_BEFORE_SCALE}", "", found[0])
        product *= next(scale for scale, pattern in _SCALES.items() if re.fullmatch(pattern, word, re.IGNORECASE))
    return product
