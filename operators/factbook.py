"""Extractors for country profiles, such as the JSON edition of the World Factbook."""

import re

from operators._approximate import TermList
from theseus import extractor

TREATIES, OFFICES, MEASURES, COUNTRIES = map(TermList, ["treaties", "offices", "measures", "countries"])

ENTRY = re.compile(r'"([^"\n]{1,200})": \{\s{1,20}"text": "([^\n]{1,10000})"')
LEADER = re.compile(
    r"(?<![\w-])(?=((?:[A-Z][\w'.-]{1,20} ){0,4}[A-Z][A-Z'-]{2,20}(?: [A-Z][A-Z'-]{1,20}){0,3})\b)"
)
QUANTITY = re.compile(
    r"(?<![\w.,])\d{1,3}(?:,?\d{3}){0,5}(?:\.\d{1,6})?(?: (?:million|billion|trillion))?(?![\w])"
)


@extractor(scope=10_240, context=1, outputs=("label", "text"))
def entries(text):
    """Yield the label and the text of each `"label": {"text": "..."}` entry."""
    for entry in ENTRY.finditer(text):
        yield entry.span(1), entry.span(2)


@extractor(scope=155, context=9, outputs=("mention", "treaty"))
def treaties(text):
    """Yield treaties and conventions by their short or full names, tolerating misspellings."""
    return TREATIES.find_terms(text, 155)


@extractor(scope=60, context=9, outputs=("mention", "office"))
def offices(text):
    """Yield the titles of heads of state, heads of government and envoys."""
    for (start, end), office in OFFICES.find_terms(text, 60):
        # With such a prefix, the longer title was already found at the previous word.
        if not text.endswith(("Vice ", "Deputy ", "Crown "), 0, start):
            yield (start, end), office


@extractor(scope=40, context=1, outputs=("mention", "measure"))
def measures(text):
    """Yield units of measurement."""
    return MEASURES.find_terms(text, 40)


@extractor(scope=50, context=1, outputs=("mention", "country"))
def countries(text):
    return COUNTRIES.find_terms(text, 50)


@extractor(scope=180, context=1)
def leader_names(text):
    """Yield names with an uppercase surname, once for each word at which the name could start."""
    for name in LEADER.finditer(text):
        yield name.span(1)


@extractor(scope=40, context=1)
def quantities(text):
    """Yield numbers, including a following scale word such as "million"."""
    for quantity in QUANTITY.finditer(text):
        yield quantity.span()
