"""Extractors for ordinary prose."""

import re

from theseus import extractor

YEAR = re.compile(r"(?<![\w.,$])(?:1[6-9]|20)\d\d(?!\w|[.,]\d)")
NAME = re.compile(r"[^\W\d_][\w'’.-]*(?: [^\W\d_][\w'’.-]*){1,4}")
NAME_PARTICLES = {"da", "de", "del", "den", "der", "di", "van", "von"}
STOP_WORDS = {"award", "chair", "chairs", "committee", "institute", "laboratory", "research", "university"}


@extractor(scope=4, context=2)
def years(text):
    for year in YEAR.finditer(text):
        yield year.span()


@extractor(per="line")
def names(text):
    """Yield the personal names in a list: two to five capitalized words between commas or "and"."""
    for item in re.finditer(r"(?:(?!\band\b)[^,;:|*()\[\]])+|\band\b", text):
        name = NAME.fullmatch(item[0].strip(" \t."))
        words = name[0].split() if name else []
        is_capitalized = all(word[0].isupper() or word in NAME_PARTICLES for word in words)
        if name and is_capitalized and not STOP_WORDS & {word.lower() for word in words}:
            start = item.start() + item[0].index(name[0])
            yield start, start + len(name[0])
