"""Parse dates in common formats and languages. Day, month and year are all required."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from functools import cached_property

_MONTH_NAMES = """
january januar jänner janvier enero gennaio janeiro januari stycznia января январь ocak
february februar février fevrier febrero febbraio fevereiro februari lutego февраля февраль şubat
march märz maerz mrz mars marzo março maart mrt marts marca марта mart
april avril abril aprile kwietnia апреля апрель nisan
may mai mayo maggio maio mei maj maja мая май mayıs
june juni juin junio giugno junho czerwca июня июнь haziran
july juli juillet julio luglio julho lipca июля июль temmuz
august août aout agosto augustus augusti sierpnia августа ağustos
september septembre septiembre settembre setembro września сентября сентябрь eylül
october oktober octobre octubre ottobre outubro października октября октябрь ekim
november novembre noviembre novembro listopada ноября ноябрь kasım
december dezember décembre decembre diciembre dicembre dezembro desember grudnia декабря декабрь aralık
"""
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES.strip().splitlines(), 1)
    for name in names.split()
    for length in (3, 4, len(name))
    if name[:length] != "jui"
}
_UTC_OFFSET_HOURS = {
    "Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2,
    "EEST": 3, "MSK": 3, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "EST": -5, "EDT": -4, "CST": -6,
    "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
}  # fmt: skip

_DAY = r"(?<![\d:])(?P<day>\d\d?)(?:st|nd|rd|th|er|º|\.)?"
_MONTH = r"(?P<month>[^\W\d_]{3,})\.?"
_MONTH_NAME_PATTERNS = [
    re.compile(rf"{_DAY}[ /-]?(?:of |de )?{_MONTH},?[ /-]?(?:del? )?(?P<year>\d{{4}}|\d\d)(?!:?\d)"),
    re.compile(rf"\b{_MONTH}[ -]{_DAY},?[ -](?:\d\d:\d\d:\d\d (?:\S+ )?)?(?P<year>\d{{4}})(?!\d)"),
    re.compile(rf"(?<!\d)(?P<year>\d{{4}})[ -]{_MONTH}[ -](?P<day>\d\d?)(?!\d)"),
]
_YEAR_FIRST = re.compile(
    r"(?<!\d)(\d{4}) ?[-/.年년] ?(\d\d?) ?[-/.月월] ?(\d\d?)(?!\d)|^((?:19|20)\d\d)(\d\d)(\d\d)(?:$|T)"
)
_YEAR_LAST = re.compile(r"(?<![\d./-])(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d/]|\.\d)")
_TIME = re.compile(
    r"(?<![\d:+])(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?|(?= ?[aApP]\.?[mM]\b))"
    r"(?: ?(?P<meridiem>[aApP])\.?[mM]\b\.?)?(?: ?(?P<zone>[A-Z]{1,4})\b)?"
    r"(?: ?(?P<offset>[+-]\d\d?)(?::?(?P<offset_minutes>\d\d))?(?![\d:]))?"
)


def parse_date(text: str, order: str | None = None) -> str | None:
    """Return the date in `text` in ISO 8601 format, or None if it is missing, invalid or ambiguous.

    The result includes the time if `text` has one, converted to UTC if it has a time zone. `order` ("dmy",
    "mdy" or "ymd") disambiguates a numeric date. Missing parts are never taken from the current date.
    """
    try:
        if re.fullmatch(r"\d{9,10}(?:\d{3})?", text):
            return datetime.fromtimestamp(int(text[:-3] if len(text) > 10 else text), UTC).isoformat()
        candidates = _find_candidate_dates(text, order)
        if len(candidates) != 1:
            return None
        day = candidates.pop()
        time_match = _TIME.search(text)
        return _combine_date_and_time(day, time_match).isoformat() if time_match else day.isoformat()
    except ValueError, OverflowError:
        return None


def convert_serial_date(text: str) -> str | None:
    """Return the spreadsheet serial date `text`, in days since 1899-12-30, in ISO 8601 format, or None.

    Only five digits (1927 to 2173) are accepted, since a shorter number may be a year.
    """
    if not re.fullmatch(r"[1-9][0-9]{4}(?:[.,][0-9]+)?", text):
        return None
    days, seconds = divmod(round(float(text.replace(",", ".")) * 86_400), 86_400)
    timestamp = datetime.fromisoformat("1899-12-30") + timedelta(days, seconds)
    return timestamp.isoformat() if seconds else timestamp.date().isoformat()


def _find_candidate_dates(text: str, order: str | None) -> set[date]:
    """Return every date that `text` can denote. Raises ValueError for an invalid date."""
    if matches := _YEAR_FIRST.findall(text):
        return {date(*map(int, filter(None, parts))) for parts in matches}
    for pattern in _MONTH_NAME_PATTERNS:
        dates = {
            date(_parse_year(match["year"]), month, int(match["day"]))
            for match in pattern.finditer(text)
            if (month := _MONTHS.get(match["month"].lower()))
        }
        if dates:
            return dates
    dates = set()
    for first, separator, second, last in _YEAR_LAST.findall(text):
        if order == "ymd":
            dates.add(date(_parse_year(first), int(second), int(last)))
            continue
        # Dot-separated dates always start with the day.
        effective_order = (
            order or _infer_order(int(first), int(second)) or ("dmy" if separator == "." else None)
        )
        if effective_order != "mdy":
            dates.add(date(_parse_year(last), int(second), int(first)))
        if effective_order != "dmy":
            dates.add(date(_parse_year(last), int(first), int(second)))
    return dates


def _infer_order(first: int, second: int) -> str | None:
    return "dmy" if first > 12 else "mdy" if second > 12 else None


def _parse_year(digits: str) -> int:
    year = int(digits)
    return year if len(digits) == 4 else year + (2000 if year < 69 else 1900)


def _combine_date_and_time(day: date, time_match: re.Match[str]) -> datetime:
    hour = int(time_match["hour"])
    if time_match["meridiem"] and hour <= 12:
        hour = hour % 12 + (12 if time_match["meridiem"] in "pP" else 0)
    timestamp = datetime.combine(day, datetime.min.time()) + timedelta(
        hours=hour, minutes=int(time_match["minute"] or 0), seconds=int(time_match["second"] or 0)
    )
    # "10:00-12:00" is a time range, not a UTC offset, unless it follows the "T" of ISO 8601.
    is_time_range = re.fullmatch(
        r"[^T]\d\d?:\d\d ?-\d\d?:\d\d", time_match.string[max(0, time_match.start() - 1) : time_match.end()]
    )
    if time_match["offset"] and not is_time_range:
        minutes = int(time_match["offset"][0] + (time_match["offset_minutes"] or "0"))
        return (timestamp - timedelta(hours=int(time_match["offset"]), minutes=minutes)).replace(tzinfo=UTC)
    if time_match["zone"] in _UTC_OFFSET_HOURS:
        return (timestamp - timedelta(hours=_UTC_OFFSET_HOURS[time_match["zone"]])).replace(tzinfo=UTC)
    return timestamp


class DateParser:
    """Parses the dates of one field on one page.

    Without `order`, an ambiguous date such as 01/02/2024 takes its order from the unambiguous dates in
    `texts`, or else from `language`.
    """

    def __init__(self, texts: Iterable[str], *, order: str | None, language: str) -> None:
        self._texts = texts
        self._order = order
        self._language = language.replace("_", "-")

    def __call__(self, text: str) -> str | None:
        return parse_date(text, self._order) or parse_date(text, self._order or self._inferred_order)

    @cached_property
    def _inferred_order(self) -> str | None:
        matches = (parts for text in self._texts for parts in _YEAR_LAST.findall(text))
        orders = {_infer_order(int(first), int(second)) for first, _, second, _ in matches} - {None}
        if orders:
            return orders.pop() if len(orders) == 1 else None
        # "en" and "en-US" are template defaults in any country, so they do not determine the order.
        return (
            None
            if self._language in ("", "en", "en-us") or self._language[:2] in ("ja", "zh", "ko")
            else "dmy"
        )
