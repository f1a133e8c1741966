"""Incremental information extraction: programs re-read only the text that changed (Delex, SIGMOD 2009)."""

lazy from theseus.extraction.extractors import Extractor, ExtractorError, extractor
lazy from theseus.extraction.language_models import language_model
lazy from theseus.extraction.load import load_program, parse_program
lazy from theseus.extraction.model_settings import LanguageModel
lazy from theseus.extraction.patterns import dictionary, pattern
lazy from theseus.extraction.predicates import predicate
lazy from theseus.extraction.program import Program
lazy from theseus.extraction.report import Extraction
lazy from theseus.extraction.reuse.matchers import MATCHERS, Matcher
lazy from theseus.extraction.snapshot import extract
lazy from theseus.extraction.spans import Span

__all__ = [
    "MATCHERS",
    "Extraction",
    "Extractor",
    "ExtractorError",
    "LanguageModel",
    "Matcher",
    "Program",
    "Span",
    "dictionary",
    "extract",
    "extractor",
    "language_model",
    "load_program",
    "parse_program",
    "pattern",
    "predicate",
]
