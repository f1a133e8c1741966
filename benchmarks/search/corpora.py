"""The benchmark corpora, and the patterns sampled from them."""

import string
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from random import Random

from tests.support.dependencies import get_corpus_directory
from theseus.index import DocumentKey, Index
from theseus.index.files.text_extraction import extract_file_text
from theseus.index.language.scanning import TokenizedText
from theseus.index.language.tokens import sanitize_text

LENGTHS = (2, 6, 10)


@dataclass(frozen=True)
class SampledPattern:
    """Consecutive terms from a corpus, with the middle token replaced by a Find."""

    before: tuple[str, ...]
    after: tuple[str, ...]
    query: str


@cache
def load_texts(kind):
    """Return the visible text of each document in the corpus `kind`, by name."""
    files = {
        "text": lambda: get_corpus_directory("20news").rglob("*"),
        "HTML": lambda: [
            *max(get_corpus_directory("slow-sigplan").glob("[0-9]*")).rglob("*.html"),
            *get_corpus_directory("products").rglob("*.html"),
        ],
        "XML": lambda: get_corpus_directory("dblp").glob("*.xml"),
    }[kind]()
    paths = sorted(path for path in files if path.is_file())
    return {
        f"{number:05}": sanitize_text("".join(extract_file_text(path))) for number, path in enumerate(paths)
    }


def encipher_text(text, shift):
    """Apply a Caesar `shift` to `text`, giving text with the same statistics but few shared matches."""
    alphabets = (string.ascii_lowercase, string.ascii_uppercase, string.digits)
    rotated = (letters[shift % len(letters) :] + letters[: shift % len(letters)] for letters in alphabets)
    return text.translate(str.maketrans("".join(alphabets), "".join(rotated)))


def pad_corpus(documents, size):
    """Return `documents` plus enough enciphered copies to total about `size` characters."""
    copy_count = min(25, round(size / sum(map(len, documents.values()))) - 1)
    extra_texts = (
        encipher_text(text, shift + 1) for shift in range(copy_count) for text in documents.values()
    )
    return {f"{number:05}": text for number, text in enumerate([*documents.values(), *extra_texts])}


def sample_patterns(kind, length, count, seed):
    """Sample `count` patterns at uniformly random positions, preserving the corpus's term frequencies."""
    random = Random(f"{kind} {length} {seed}")
    documents = list(load_texts(kind).values())
    sizes = list(accumulate(map(len, documents)))
    tokenize_cached = cache(TokenizedText)
    patterns = []
    while len(patterns) < count:
        tokens = tokenize_cached(random.choices(documents, cum_weights=sizes)[0])
        if len(tokens.terms) > length:
            start = random.randrange(len(tokens.terms) - length)
            middle, end = start + length // 2, start + length + 1
            words = [tokens.text[tokens.starts[index] : tokens.ends[index]] for index in range(start, end)]
            words[length // 2] = "#Find[1]"
            terms = tokens.terms
            patterns.append(
                SampledPattern(tuple(terms[start:middle]), tuple(terms[middle + 1 : end]), " ".join(words))
            )
    return patterns


def build_index(directory, documents, **options):
    index = Index(directory, **options)
    with index.update() as writer:
        for name, text in documents:
            writer.put_document(DocumentKey("", name), [text], 0, 0)
    return index
