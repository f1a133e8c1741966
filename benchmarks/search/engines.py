"""The index and its baselines. Each returns the document, start, end and text of every capture.

`prepare(pattern)` is untimed and returns the timed function. The baselines therefore compile their regular
expressions outside the measurement, while Theseus parses its query inside it.
"""

import re
import sqlite3
import subprocess
from array import array
from collections import defaultdict

import numpy as np
import tantivy

from benchmarks.search.corpora import LENGTHS, build_index
from theseus.index.language.scanning import TokenizedText
from theseus.index.language.tokens import normalize_token, tokenize

PASSAGE_TOKENS = 200


class Engine:
    def normalize_captures(self, result):
        """Convert the timed function's `result` to the format shared by all engines."""
        return sorted(result)


class Theseus(Engine):
    def __init__(self, directory, texts):
        self.index = build_index(directory, texts.items())

    def prepare(self, pattern):
        return lambda: self.index.find(pattern.query)

    def normalize_captures(self, result):
        return [(match.document, *match.spans[0], *match.values) for match in result]


class RegexScan(Engine):
    """The paper's text-based model, on in-memory texts without markup."""

    def __init__(self, directory, texts):
        self.texts = texts
        self.spellings = defaultdict(set)
        for word in {word for text in texts.values() for word in TokenizedText(text).words}:
            self.spellings[normalize_token(word)].add(word)
        counts = {character: len(tokenize(character * 2)[0]) for character in set().union(*texts.values())}
        self.word, self.standalone = (
            re.escape("".join(character for character in counts if counts[character] == token_count))
            for token_count in (1, 2)
        )
        self.standalone_characters = {character for character, count in counts.items() if count == 2}

    def prepare(self, pattern):
        finditer = self.compile(pattern).finditer
        return lambda: [
            (name, *match.span(1), match[1]) for name, text in self.texts.items() for match in finditer(text)
        ]

    def compile(self, pattern):
        """Compile `pattern` with a literal prefix for speed, and a lookahead so that matches may overlap."""
        word = f"[{self.word}]"
        joiner = r"(?:[.@'’+_-]|(?<=\d)[,:/](?=\d))"
        gap = f"[^{self.word}{self.standalone}]*+"
        token = f"(?>[{self.standalone}]|{word}+(?:{joiner}{word}+)*)"
        ends = [
            "" if self.standalone_characters & self.spellings[term] else f"(?!{joiner}?{word})"
            for term in (*pattern.before, *pattern.after)
        ]
        first, *others = (
            f"(?:{'|'.join(map(re.escape, sorted(self.spellings[term])))})"
            for term in (*pattern.before, *pattern.after)
        )
        if ends[0]:
            spellings = map(re.escape, sorted(self.spellings[pattern.before[0]]))
            guarded = (f"{text}(?<!{word}{text})(?<!{word}{joiner}{text})" for text in spellings)
            first = f"(?:{'|'.join(guarded)})"
        rest = [gap + other + end for other, end in zip(others, ends[1:], strict=True)]
        rest.insert(len(pattern.before) - 1, f"{gap}({token})")
        return re.compile(f"{first}{ends[0]}(?={''.join(rest)})")


class Ripgrep(RegexScan):
    """Times only the process. ripgrep has no lookaround, so its results are refined outside the timing."""

    def __init__(self, directory, texts):
        super().__init__(directory, texts)
        self.directory = directory
        for name, text in texts.items():
            (directory / name).write_bytes(text.encode())

    def prepare(self, pattern):
        def build_alternation(term):
            hexes = (
                "".join(f"\\x{byte:02x}" for byte in word.encode()) for word in sorted(self.spellings[term])
            )
            return f"(?:{'|'.join(hexes)})"

        approximate_regex = "[^A-Za-z0-9]*".join(
            [*map(build_alternation, pattern.before), r"\S+", *map(build_alternation, pattern.after)]
        )
        command = [
            "rg",
            "--no-config",
            "--no-ignore",
            "--no-unicode",
            "--text",
            "--multiline",
            "--only-matching",
        ]
        command += ["--byte-offset", "--no-heading", "--encoding=none", approximate_regex, "."]
        return lambda: (pattern, subprocess.run(command, cwd=self.directory, stdout=subprocess.PIPE).stdout)

    def normalize_captures(self, result):
        pattern, output = result
        finditer = self.compile(pattern).finditer
        names = sorted({name.decode() for name in re.findall(rb"^\./(\d+):\d+:", output, re.M)})
        return [(name, *match.span(1), match[1]) for name in names for match in finditer(self.texts[name])]


def split_passages(texts):
    """Split `texts` into passages, since positional indexes return documents rather than offsets.

    Each passage stores its terms, text and token offsets, so nothing is tokenized at query time.
    """
    for name, text in texts.items():
        tokens = TokenizedText(text)
        terms = [term.replace(" ", "\xa0") for term in tokens.terms]
        for start in range(0, len(terms), PASSAGE_TOKENS):
            part = slice(start, start + PASSAGE_TOKENS + max(LENGTHS))
            offsets = np.stack((tokens.starts[part], tokens.ends[part]), axis=1).astype(np.uint32).ravel()
            yield name, f" {' '.join(terms[part])} ", text[offsets[0] : offsets[-1]], offsets.tobytes()


def build_passage_reader(pattern):
    before, after = (re.escape(" ".join(terms)) for terms in (pattern.before, pattern.after))
    finditer = re.compile(f" {before}(?= [^ ]+ {after} )").finditer
    # Use a lookahead, or a match that starts inside the previous one's prefix would be missed.
    if pattern.before[0] in pattern.before[1:]:
        finditer = re.compile(f" (?={before} [^ ]+ {after} )").finditer

    def read_captures(rows):
        captures = []
        for name, terms, text, packed in rows:
            offsets = array("I", packed)
            for match in finditer(terms):
                if (first := terms.count(" ", 0, match.start())) < PASSAGE_TOKENS:
                    index = 2 * (first + len(pattern.before))
                    start, end = offsets[index : index + 2]
                    captures.append((name, start, end, text[start - offsets[0] : end - offsets[0]]))
        return captures

    return read_captures


class Fts5(Engine):
    def __init__(self, directory, texts):
        self.db = sqlite3.connect(directory / "fts5.db")
        self.db.execute("PRAGMA mmap_size = 1000000000")
        self.db.execute(
            "CREATE VIRTUAL TABLE passages"
            " USING fts5(name UNINDEXED, terms, text UNINDEXED, offsets UNINDEXED,"
            """ tokenize = "ascii tokenchars '.@''+-_,:/$%'")"""
        )
        with self.db:
            self.db.executemany("INSERT INTO passages VALUES (?, ?, ?, ?)", split_passages(texts))
            self.db.execute("INSERT INTO passages(passages) VALUES ('optimize')")

    def prepare(self, pattern):
        read_captures = build_passage_reader(pattern)
        near = f'NEAR("{" ".join(pattern.before)}" "{" ".join(pattern.after)}", 1)'
        return lambda: read_captures(self.db.execute("SELECT * FROM passages WHERE terms MATCH ?", [near]))


class Tantivy(Engine):
    def __init__(self, directory, texts):
        builder = tantivy.SchemaBuilder()
        builder.add_text_field("terms", stored=True, tokenizer_name="whitespace")
        for name in ("name", "text", "offsets"):
            builder.add_bytes_field(name, stored=True, indexed=False)
        self.schema = builder.build()
        index = tantivy.Index(self.schema, path=str(directory))
        writer = index.writer(heap_size=500_000_000, num_threads=1)
        for name, terms, text, offsets in split_passages(texts):
            document = tantivy.Document(terms=terms)
            for field, value in (("name", name.encode()), ("text", text.encode()), ("offsets", offsets)):
                document.add_bytes(field, value)
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()
        index.reload()
        self.searcher = index.searcher()

    def prepare(self, pattern):
        read_captures, searcher = build_passage_reader(pattern), self.searcher
        terms = [*enumerate(pattern.before), *enumerate(pattern.after, len(pattern.before) + 1)]

        def run_query():
            query = tantivy.Query.phrase_query(self.schema, "terms", terms)
            result = searcher.search(query, 1000)
            if result.count > 1000:
                result = searcher.search(query, result.count, count=False)
            documents = (searcher.doc(address) for address in sorted(hit for _, hit in result.hits))
            return read_captures(
                (
                    document["name"][0].decode(),
                    document["terms"][0],
                    document["text"][0].decode(),
                    document["offsets"][0],
                )
                for document in documents
            )

        return run_query
