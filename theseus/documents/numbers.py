"""Parse numbers and prices in the formats of many locales."""

import re
from collections.abc import Iterable
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from theseus.documents.currencies import CODE_BY_SYMBOL, COMMA_DECIMAL_CURRENCIES, CURRENCY_SYMBOL
from theseus.documents.text import make_word_set

Number = int | float

_COMMA_DECIMAL_LANGUAGES = make_word_set(
    "bg ca cs da de el es et fi fr hr hu id is it lt lv nb nl nn no pl pt ro ru sk sl sr sv tr uk vi"
)
_COMMA_DECIMAL_SYMBOLS = ("kr", ",-", ",–", ":-")
_POINT_DECIMAL_LOCALES = ("de-ch", "it-ch", "es-mx", "es-us", "es-pe", "es-pr")
# Maps full-width, Arabic, Persian, Devanagari, Bengali and Thai digits and separators to ASCII.
_ASCII_TRANSLATION = str.maketrans("٫٬，．’−－", ".,,.'--") | {
    ord(zero) + digit: ord("0") + digit for zero in "０٠۰०০๐" for digit in range(10)
}
_SIMPLE_NUMBER = re.compile(r"[$£]?(-?\d{1,15}|[1-9]\d{0,2}(?:,\d{3}){1,4}(?=\.))(\.\d\d?)?")
_NUMBER = re.compile(
    r"(?:\d{1,3}(?:[ '](?:\d{3})(?!\d))+(?:[.,]\d+)?|\d+(?:[.,]\d+)*|(?<![\w.,])[.,]\d+)"
    r"(?P<exponent>[eE][-+]?\d\d?\b)?"
)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[.,]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}")
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SCALE_SUFFIX = re.compile(
    r"(?:[kKMB]|m|bn| ?(?i:thousand|million|billion|mio\.?|mrd\.?|lakhs?|crores?))(?![^\W\d])|[万萬億亿]"
)
_SCALE_EXPONENTS = {
    "k": 3,
    "t": 3,
    "m": 6,
    "b": 9,
    "mrd": 9,
    "l": 5,
    "c": 7,
    "万": 4,
    "萬": 4,
    "億": 8,
    "亿": 8,
}
_CENTS_AFTER_SYMBOL = re.compile(r"(?<![\d.,])(\d+) ?€(?: (?=\d\d$))?(\d\d)(?![\d.,])")
_GAP_BEFORE_CENTS = re.compile(r"(?<=\d) ?([.,]) ?(?=\d\d(?![\d.,]))")
_MAX_SPLIT_PRICE_LENGTH = 20
_PERCENT = re.compile(" ?%")
_RANGE = re.compile(" ?(?:[-–~]|to) ?")
_AFTER_LETTER = re.compile("(?<=[A-Za-z])")
_CURRENT_PRICE_LABEL = re.compile(
    r"(?i)\b(?:now|sale|current|jetzt|ahora|ora|agora|nu|maintenant)\b[^\d]{0,16}$"
)


class Amount(NamedTuple):
    """A number in a text. `start` and `end` are offsets that include the adjacent currency symbol."""

    digits: str
    exponent: int
    is_negative: bool
    currency_symbol: str
    start: int
    end: int

    @property
    def currency(self) -> str | None:
        return CODE_BY_SYMBOL.get(self.currency_symbol.casefold()) or None

    @property
    def is_ambiguous(self) -> bool:
        return _AMBIGUOUS_NUMBER.fullmatch(self.digits) is not None

    def to_number(self, decimal: str | None = None, language: str = "") -> Number | None:
        """Return the value, or None if the separators are inconsistent, as in 1.2.3.

        The decimal mark is `decimal` if set; otherwise it is inferred from the digits, or else from the
        currency and `language`.
        """
        digits = self.digits.replace(" ", "").replace("'", "")
        decimal_mark = decimal or _infer_decimal_mark(self.digits) or self._get_default_decimal_mark(language)
        integer_part, _, fraction = digits.partition(decimal_mark)
        if len(digits) > 40 or not (fraction or "0").isdecimal():
            return None
        if not (integer_part or "0").isdecimal() and not _GROUPED.fullmatch(integer_part):
            return None
        number = Decimal(f"{re.sub('[.,]', '', integer_part)}.{fraction}").scaleb(self.exponent) * (
            -1 if self.is_negative else 1
        )
        return int(number) if number == int(number) and abs(number) < 2**63 else float(number)

    def _get_default_decimal_mark(self, language: str) -> str:
        is_point_locale = language.replace("_", "-").startswith(_POINT_DECIMAL_LOCALES)
        is_comma_language = language[:2] in _COMMA_DECIMAL_LANGUAGES and not is_point_locale
        if "," in self.digits:
            # Prices rarely have three decimals, except fuel prices in euros.
            return "," if is_comma_language and (not self.currency_symbol or self.currency == "EUR") else "."
        is_comma_currency = (
            self.currency in COMMA_DECIMAL_CURRENCIES
            or self.currency_symbol.casefold() in _COMMA_DECIMAL_SYMBOLS
        )
        return "," if is_comma_currency or is_comma_language else "."


def _infer_decimal_mark(digits: str) -> str | None:
    """Return the decimal mark that `digits` implies, or None if it has no separator or is ambiguous."""
    separators = [character for character in digits if character in ".,"]
    if not separators or _AMBIGUOUS_NUMBER.fullmatch(digits):
        return None
    if len(separators) > 1 and len(set(separators)) == 1:
        return "," if separators[0] == "." else "."
    return separators[-1]


def find_amounts(text: str) -> list[Amount]:
    """Return every number in `text`, whose whitespace must be normalised."""
    text = _CENTS_AFTER_SYMBOL.sub(r"\1,\2€", text.translate(_ASCII_TRANSLATION))
    symbols = list(CURRENCY_SYMBOL.finditer(text))
    symbol_by_end = {symbol.end(): symbol[0] for symbol in symbols}
    symbol_by_start = {symbol.start(): symbol[0] for symbol in symbols}
    numbers = list(_NUMBER.finditer(text))
    number_starts = {number.start() for number in numbers}
    amounts: list[Amount] = []
    for number in numbers:
        start, end = number.span()
        # Accept "$5", "$ 5", "Rs. 5" and "$-5", unless the symbol belongs to the previous number.
        gaps = (gap for gap in range(3) if not text[start - gap : start].strip(" .-"))
        prefix, amount_start = next(
            (
                (symbol, start - gap - len(symbol))
                for gap in gaps
                if (symbol := symbol_by_end.get(start - gap))
            ),
            ("", start),
        )
        if amounts and amount_start < amounts[-1].end:
            prefix, amount_start = "", start
        exponent, end = _parse_scale(number, is_money=bool(prefix))
        # In "5 $6" the symbol belongs to the next number.
        gap = text[end : end + 1] == " "
        suffix = symbol_by_start.get(end + gap, "")
        amount_end = end + gap + len(suffix)
        if not suffix or amount_end in number_starts or (prefix and amount_end + 1 in number_starts):
            suffix, amount_end = "", end
        is_negative = (bool(prefix) and text[start - 1] == "-") or _is_minus(text, amount_start - 1)
        symbol = (
            suffix
            if not prefix
            or (CODE_BY_SYMBOL.get(suffix.casefold()) and not CODE_BY_SYMBOL.get(prefix.casefold()))
            else prefix
        )
        amounts.append(
            Amount(
                digits=number[0].removesuffix(number["exponent"] or ""),
                exponent=exponent,
                is_negative=is_negative,
                currency_symbol=symbol,
                start=amount_start,
                end=amount_end,
            )
        )
    return amounts


def _parse_scale(number: re.Match[str], *, is_money: bool) -> tuple[int, int]:
    """Return the power of ten that follows `number`, as in "1e3" or "5k", and the offset where it ends."""
    scale = _SCALE_SUFFIX.match(number.string, number.end())
    # Without a currency, "5m" is a length and "2B" an apartment number.
    if (
        not scale
        or CURRENCY_SYMBOL.match(number.string, number.end())
        or (scale[0] in ("m", "B") and not is_money)
    ):
        return int(number["exponent"][1:]) if number["exponent"] else 0, number.end()
    word = scale[0].strip(" .").lower()
    return _SCALE_EXPONENTS.get(word) or _SCALE_EXPONENTS[word[0]], scale.end()


def _is_minus(text: str, index: int) -> bool:
    """Return whether `text[index]` is a minus sign rather than a hyphen, as in 10-20 or A-4."""
    return index >= 0 and text[index] in "-–" and (index == 0 or text[index - 1] in " (:=")


def join_cents(text: str) -> str:
    """Remove the space in a price such as "118, 99", left by cents in a separate element.

    A text longer than `_MAX_SPLIT_PRICE_LENGTH` is returned unchanged, as it is probably a list.
    """
    return _GAP_BEFORE_CENTS.sub(r"\1", text) if len(text) <= _MAX_SPLIT_PRICE_LENGTH else text


def find_single_amount(text: str, *, is_price: bool) -> Amount | None:
    """Return the only number in `text`, or None if it has none, several or a range."""
    text = join_cents(text) if is_price else text
    amounts = [amount for amount in find_amounts(text) if not (is_price and _PERCENT.match(text, amount.end))]
    if any(_RANGE.fullmatch(text, low.end, high.start) for low, high in pairwise(amounts)):
        return None
    amounts = _filter_relevant_amounts(amounts, text, is_price) if len(amounts) > 1 else amounts
    if len({(amount.digits, amount.exponent, amount.is_negative) for amount in amounts}) != 1:
        return None
    amount = amounts[0]
    before, after = text[: amount.start], text[amount.end :]
    # A spreadsheet error such as #DIV/0! is not a number.
    if re.fullmatch("#[A-Z]+/", before):
        return None
    if not is_price:
        return amount
    # Without a currency, a number in a phrase such as "only 2 left" is not a price.
    if (
        not amount.currency_symbol
        and len(re.findall(r"[^\W\d]{2,}", f"{before.rpartition(':')[2]} {after}")) > 1
    ):
        return None
    return amount._replace(is_negative=True) if (before, after) == ("(", ")") else amount


def _filter_relevant_amounts(amounts: list[Amount], text: str, is_price: bool) -> list[Amount]:
    """Drop numbers attached to a word, such as the 2 in "m2".

    With `is_price`, prefer amounts with a currency symbol, and among them those after a label like "now".
    """
    standalone = [
        amount for amount in amounts if amount.currency_symbol or not _AFTER_LETTER.match(text, amount.start)
    ]
    if not is_price:
        return standalone
    amounts = [amount for amount in amounts if amount.currency_symbol] or standalone
    return [
        amount
        for amount in amounts
        if _CURRENT_PRICE_LABEL.search(text, max(0, amount.start - 30), amount.start)
    ] or amounts


class NumberParser:
    """Parses the numbers of one field on one page.

    Without `decimal`, an ambiguous number such as 1.299 takes its decimal mark from the unambiguous numbers
    in `texts`. `first_ambiguous` holds the first text, and its value, for which neither those nor a currency
    nor `language` determined the mark.
    """

    def __init__(self, texts: Iterable[str], *, is_price: bool, decimal: str | None, language: str) -> None:
        self._texts: Iterable[str] | None = texts
        self._is_price = is_price
        self._decimal = decimal
        self._language = language
        self._column_decimal_mark: str | None = None
        self.first_ambiguous: tuple[str, Number | None] | None = None

    def __call__(self, text: str) -> Number | None:
        if self._decimal != "," and (match := _SIMPLE_NUMBER.fullmatch(text)):
            integer_part = match[1].replace(",", "")
            return float(integer_part + match[2]) if match[2] and match[2].strip(".0") else int(integer_part)
        amount = find_single_amount(text, is_price=self._is_price)
        if amount is None:
            return None
        if self._decimal or not amount.is_ambiguous:
            return amount.to_number(self._decimal)
        value = amount.to_number(self._infer_column_decimal_mark(), self._language)
        if (
            not (self._column_decimal_mark or self._language or amount.currency_symbol)
            and "." in amount.digits
        ):
            self.first_ambiguous = self.first_ambiguous or (text, value)
        return value

    def _infer_column_decimal_mark(self) -> str | None:
        if self._texts is not None:
            numbers = (number[0] for text in self._texts for number in _NUMBER.finditer(text))
            marks = {mark for digits in numbers if (mark := _infer_decimal_mark(digits))}
            self._column_decimal_mark, self._texts = marks.pop() if len(marks) == 1 else None, None
        return self._column_decimal_mark
