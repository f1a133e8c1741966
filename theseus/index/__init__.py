"""iExtractor: pattern queries over a signature index of texts and their versions (Jin et al., 2015).

`language` parses and matches queries. `segments` stores text with its signatures and block inverted index.
`catalog` maps documents and versions to that text. `writer` updates the index, `lookup` and `results` query
it, and `files` extracts text from directories. Names that need NumPy are imported lazily.
"""

from theseus.index.matches import DirectoryUpdate, Match, Matches
lazy from theseus.index.arrayfile import CorruptIndexError
lazy from theseus.index.catalog import DocumentKey
lazy from theseus.index.index import Index
lazy from theseus.index.language.query import Hit, Query
lazy from theseus.index.results import SearchFilter

__all__ = [
    "CorruptIndexError",
    "DirectoryUpdate",
    "DocumentKey",
    "Hit",
    "Index",
    "Match",
    "Matches",
    "Query",
    "SearchFilter",
]
