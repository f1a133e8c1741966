"""Compiling xlog source into a `Program`, with the built-in and the workspace's predicates."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

from theseus.config.plugins import UserCode, find_workspace_root
from theseus.config.secrets import Secrets
from theseus.config.text_file import read_text
from theseus.errors import InputError
from theseus.extraction import functions, patterns
from theseus.extraction.extractors import Extractor, ExtractorFactory
from theseus.extraction.fingerprints import compute_fingerprint, compute_globals_fingerprint
from theseus.extraction.language_models import llm
from theseus.extraction.locality import SEGMENTATIONS
from theseus.extraction.ner import ner
from theseus.extraction.predicates import Predicate
from theseus.extraction.program import Program
from theseus.extraction.xlog.resolve import Callee, Environment, resolve
lazy from theseus.extraction.query_extractor import make_query_extractor
lazy from theseus.extraction.xlog.parser import parse


def find(query: str) -> Extractor:
    """Return the `find` built-in for `query`. Its outputs are the whole match, then each Find."""
    return make_query_extractor(str(query))


def get_builtin_callees() -> dict[str, Callee]:
    # Each function's name is its name in xlog, and part of its fingerprint.
    factories: list[Callable[..., Extractor]] = [
        patterns.pattern,
        patterns.dictionary,
        patterns.sections,
        find,
        ner,
        llm,
    ]
    return {
        **{name: predicate for name, predicate in functions.BUILTINS.items() if name.isidentifier()},
        **{f"{per}s": patterns.make_segment_extractor(per) for per in SEGMENTATIONS},
        **{
            factory.__name__: ExtractorFactory(factory.__name__, factory, fingerprint=factory.__name__)
            for factory in factories
        },
    }


def load_workspace_callees(root: Path) -> dict[str, Callee]:
    """Return the extractors and predicates in `root/operators/`. Any edit there changes all fingerprints."""
    code = UserCode.from_workspace(root)
    callees = code.find_objects(lambda value: isinstance(value, Extractor | ExtractorFactory | Predicate))
    return {name: _add_dependency(callee, code.digest) for name, callee in callees.items()}


def _add_dependency(callee: Callee, digest: str) -> Callee:
    return replace(callee, fingerprint=compute_fingerprint(callee.fingerprint, digest))


def _add_globals_dependency(callee: Callee) -> Callee:
    """Add the current values of the globals of `callee` to its fingerprint; they may have been reassigned."""
    if isinstance(callee, ExtractorFactory):
        return callee
    return _add_dependency(callee, compute_globals_fingerprint(callee.function))


def load_program(path: str | PathLike[str], extractors: Iterable[Callee] = ()) -> Program:
    """Compile the xlog file at `path`. It may call `extractors` in addition to those of its workspace."""
    file = Path(path)
    return parse_program(read_text(file), extractors, path=file, root=find_workspace_root(file))


def parse_program(
    text: str,
    extractors: Iterable[Callee] | Mapping[str, Callee] = (),
    *,
    path: str | PathLike[str] = "program.xlog",
    root: str | PathLike[str] = ".",
    secrets: Secrets | None = None,
) -> Program:
    """Compile the xlog source `text`. It may call `extractors` in addition to those of the workspace `root`.

    Programs with the same `path` and `root` share their reuse state.
    Raises `InputError` if `text` is invalid.
    """
    file, workspace_root = Path(path), Path(root).resolve()
    workspace_callees = load_workspace_callees(workspace_root)
    if not isinstance(extractors, Mapping):
        extractors = {callee.name: callee for callee in extractors}
    extra_callees = {name: _add_globals_dependency(callee) for name, callee in extractors.items()}
    callees = get_builtin_callees() | workspace_callees | extra_callees
    expand_secrets = (secrets or Secrets(workspace_root)).expand
    try:
        rules = resolve(parse(text), Environment(callees, file.resolve().parent, expand_secrets))
    except InputError as error:
        error.file = file
        raise
    return Program(rules, file.resolve(), workspace_root, workspace_callees)
