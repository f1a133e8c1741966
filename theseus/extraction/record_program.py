"""Compiling an agent's `extract` setting into a program whose rows become records."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from theseus.config.conversion import prefix_error_path
from theseus.config.secrets import Secrets
from theseus.config.text_file import read_text
from theseus.errors import InputError, format_suggestion
from theseus.extraction.extractors import Extractor, ExtractorFactory
from theseus.extraction.fingerprints import compute_fingerprint
from theseus.extraction.language_models import language_model
from theseus.extraction.load import find, get_builtin_callees, load_workspace_callees, parse_program
from theseus.extraction.model_settings import LanguageModel
from theseus.extraction.program import Program


@dataclass(frozen=True)
class RecordProgram:
    program: Program
    fields: tuple[str, ...]
    """The record field name for each column of `program`."""

    @property
    def fingerprint(self) -> str:
        return compute_fingerprint(self.program.fingerprint, self.fields)

    @property
    def joins_pages(self) -> bool:
        """Whether a row may depend on several pages."""
        return bool(self.program.placement.across_pages)

    @property
    def crawl_fingerprint(self) -> str:
        """The fingerprint over several documents, which differs if the rows depend on how text is divided."""
        origins = chain.from_iterable(self.program.origins.values())
        names_documents = any(origin.kind == "doc" for origin in origins)
        return f"{self.fingerprint} by page" if names_documents or self.joins_pages else self.fingerprint

    @property
    def unwatched_fields(self) -> list[str]:
        """The score fields. A score varies with the surrounding words, so it is not compared."""
        columns = zip(self.fields, self.program.origins.values(), strict=True)
        return [name for name, origins in columns if any(origin.kind == "score" for origin in origins)]

    def build_records(self, rows: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Convert `rows` to records, with each span as its text. Rows that differ only in a score merge."""
        unwatched_fields, records = self.unwatched_fields, dict[tuple[Any, ...], dict[str, Any]]()
        for row in rows:
            values = (
                " ".join(value["text"].split()) if isinstance(value, dict) else value
                for value in row.values()
            )
            record = dict(zip(self.fields, values, strict=True))
            key = tuple(value for name, value in record.items() if name not in unwatched_fields)
            records.setdefault(key, record)
        return list(records.values())


def compile_record_program(
    setting: str | LanguageModel, directory: Path, root: Path, secrets: Secrets
) -> RecordProgram:
    """Compile `setting`: an xlog file name, xlog rules, an extractor name, a query or a language model.

    `directory` contains the agent file, and `root` is the workspace. Raises `InputError` if it is invalid.
    """
    if isinstance(setting, LanguageModel):
        return _compile_extractor(language_model(_expand_secrets(setting, secrets)), root)
    text = setting.strip()
    if text.lower().endswith(".xlog") and "\n" not in text:
        return _compile_file(text, directory, root, secrets)
    if ":-" in text and "docs(" in text:
        return _compile_rules(setting, directory / "extract", root, secrets)
    if text.isidentifier():
        return _compile_extractor(_find_extractor(text, root), root, text)
    query_extractor = find(text)
    return _compile_extractor(query_extractor, root, skip_first=len(query_extractor.outputs or ()) > 1)


def _compile_rules(source: str, path: Path, root: Path, secrets: Secrets) -> RecordProgram:
    try:
        program = parse_program(source, path=path, root=root, secrets=secrets)
    except InputError as error:
        if error.file != path:
            raise
        raise InputError(
            f"line {error.line}, column {error.column} of these rules: {error.problem}"
        ) from None
    return RecordProgram(program, program.columns)


def _compile_file(name: str, directory: Path, root: Path, secrets: Secrets) -> RecordProgram:
    # Agent files are in agents/ and programs in plans/, so a bare file name must work too.
    candidates = [directory / name, root / name, root / "plans" / name]
    path = next((candidate for candidate in candidates if candidate.is_file()), None)
    if path is None:
        raise InputError(f'there is no program "{name}" in this file\'s directory or in {root / "plans"}.')
    program = parse_program(read_text(path), path=path, root=root, secrets=secrets)
    return RecordProgram(program, program.columns)


def _expand_secrets(model: LanguageModel, secrets: Secrets) -> LanguageModel:
    for name in ("endpoint", "model", "key"):
        with prefix_error_path(name):
            value = getattr(model, name)
            model = replace(model, **{name: value and secrets.expand(value)})
    return model


def _find_extractor(name: str, root: Path) -> Extractor:
    callees = get_builtin_callees() | load_workspace_callees(root)
    extractors = {
        key: callee for key, callee in callees.items() if isinstance(callee, Extractor | ExtractorFactory)
    }
    if name not in extractors:
        hint = (
            format_suggestion(name, extractors)
            or f" Define it in operators/, or write '\"{name}\"' to search for that word."
        )
        raise InputError(f'there is no extractor "{name}".{hint}')
    for parameter in extractors[name].signature.parameters.values():
        if parameter.default is parameter.empty:
            raise InputError(f'"{name}" needs its parameter "{parameter.name}". Pass it in an xlog rule.')
    return extractors[name].bind_arguments({})


def _compile_extractor(
    extractor: Extractor, root: Path, name: str = "", *, skip_first: bool = False
) -> RecordProgram:
    """Wrap `extractor` in a one-rule program whose fields are its outputs, less the first if `skip_first`."""
    outputs = ("value",) if extractor.outputs in (None, ("span",)) else extractor.outputs or ()
    variables, name = [f"v{index}" for index in range(len(outputs))], name or extractor.name
    rule = f"_record({', '.join(variables[skip_first:])}) :- docs(d), {name}(d, {', '.join(variables)})."
    return RecordProgram(parse_program(rule, {name: extractor}, root=root), outputs[skip_first:])
