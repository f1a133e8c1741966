"""A reference scan, written from the language definition and sharing no code with the index."""

import itertools
import unicodedata
from dataclasses import dataclass

import regex

WORD = r"[[\p{L}\p{M}\p{N}]--\p{Ideographic}]+"
TOKEN = regex.compile(
    rf"{WORD}(?:(?:[.@'’+_\-]|(?<=\d)[,:/](?=\d)){WORD})*|[\p{{Sc}}%％﹪\p{{Ideographic}}]", regex.VERSION1
)

WORDS = [
    *["a", "a", "a", "b", "b", "c", "A", "B", "the", "of", "x.y", "7:44", "1,299.00", "1", "2", "$", "%"],
    *[
        "Straße",
        "STRASSE",
        "ﬁn",
        "fin",
        "é",
        "e\u0301",
        "東",
        "京",
        "Ａ",
        "😀",
        "𐐀",
        "a@b.org",
        "it's",
        "It’s",
        "w" * 70,
    ],
]
SEPARATORS = [
    *[" "] * 12,
    "\n",
    "\n",
    "\n",
    ". ",
    ", ",
    ".",
    ",",
    "-",
    "",
    " -- ",
    "\r\n",
    "\0",
    "。",
    "\xa0",
]


def normalize_token(token):
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", token).casefold()).replace("’", "'")


@dataclass
class ReferenceTokens:
    spans: list
    terms: list


def tokenize_reference(text):
    matches = list(TOKEN.finditer(text))
    return ReferenceTokens(
        [token.span() for token in matches], [normalize_token(token[0]) for token in matches]
    )


@dataclass
class ReferenceQuery:
    """A query as data: `elements` are terms and (min, max) Finds; `focuses` are (terms, range or None)."""

    elements: list
    focuses: list

    def __str__(self):
        parts = [
            f"#Find[{element[0]},{element[1]}]" if isinstance(element, tuple) else f'"{element}"'
            for element in self.elements
        ]
        for phrase, focus_range in self.focuses:
            parts.append(
                f'@"{" ".join(phrase)}"' + (f" <-{focus_range[0]},{focus_range[1]}>" if focus_range else "")
            )
        return " ".join(parts)

    def scan(self, text, tokens=None):
        """Return (start, end, spans) for each match in `text`."""
        tokens = tokens or tokenize_reference(text)
        choices = [
            range(element[0], element[1] + 1) if isinstance(element, tuple) else [1]
            for element in self.elements
        ]
        length_choices = sorted(itertools.product(*choices), key=sum)
        literals = [
            None if isinstance(element, tuple) else normalize_token(element) for element in self.elements
        ]
        hits = []
        for start, term in enumerate(tokens.terms):
            if literals[0] not in (None, term):
                continue
            for lengths in length_choices:
                boundaries = list(itertools.accumulate(lengths, initial=start))
                if boundaries[-1] <= len(tokens.terms) and all(
                    term is None or tokens.terms[index] == term
                    for term, index in zip(literals, boundaries, strict=False)
                ):
                    if all(
                        is_in_focus(tokens.terms, start, boundaries[-1], *focus) for focus in self.focuses
                    ):
                        finds = [
                            boundaries[element_index : element_index + 2]
                            for element_index, term in enumerate(literals)
                            if term is None
                        ]
                        spans = tuple(get_span(tokens, *find) for find in finds)
                        hits.append((*get_span(tokens, start, boundaries[-1]), spans))
                    break
        return hits


def get_span(tokens, first, after):
    return tokens.spans[first][0], tokens.spans[after - 1][1] if after > first else tokens.spans[first][0]


def is_in_focus(terms, start, end, phrase, focus_range):
    phrase = [normalize_token(word) for word in phrase]
    return any(
        terms[index : index + len(phrase)] == phrase
        and (
            focus_range is None
            or (index - focus_range[0] <= start and end <= index + len(phrase) + focus_range[1])
        )
        for index in range(len(terms))
    )


def generate_random_text(random, word_count):
    return random.choice(["", "", " ", "\n> "]) + "".join(
        random.choice(WORDS) + random.choice(SEPARATORS) for _ in range(word_count)
    )


def edit_randomly(random, text):
    for _ in range(random.randint(0, 3)):
        start = random.randint(0, len(text))
        end = start + random.choice([0, 1, 5, 80])
        moved = text[start:end]
        text = text[:start] + generate_random_text(random, random.randint(0, 4)) + text[end:]
        if random.random() < 0.4:
            index = random.randint(0, len(text))
            text = text[:index] + moved * random.randint(1, 2) + text[index:]
    return text


def generate_query(random, text):
    """Return a random query that usually matches somewhere in `text`."""
    words = TOKEN.findall(text) or ["a"]
    index = start = random.randrange(len(words))
    elements = [(1, 1)] if random.random() < 0.2 else []
    for number in range(random.choice([1, 2, 2, 3, 4, 6])):
        if number and random.random() < 0.5:
            min_tokens = random.choice([0, 1, 1, 2, 17])
            is_fixed = min_tokens and (random.random() < 0.6 or len(elements) > 4)
            elements.append((min_tokens, min_tokens if is_fixed else min_tokens + random.randint(1, 4)))
            index += random.randint(*elements[-1])
        elements.append(words[index % len(words)])
        index += 1
    if random.random() < 0.2:
        elements.append((2, 2))
    focuses = []
    for _ in range(random.choice([0, 0, 0, 1, 1, 2])):
        focus_start = (start + random.randint(-6, 6)) % len(words)
        focus_range = (random.randint(0, 12), random.randint(0, 25)) if random.random() < 0.7 else None
        focuses.append((words[focus_start : focus_start + random.randint(1, 2)], focus_range))
    return ReferenceQuery(elements, focuses)
