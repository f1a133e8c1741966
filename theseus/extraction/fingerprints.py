"""Digests of code and parameters, which invalidate stored results when either changes."""

import inspect
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from types import CodeType
from typing import Any

from xxhash import xxh3_128_hexdigest

FORMAT_VERSION = 2
"""Increment this when the encoding or the meaning of stored mentions or rows changes."""


def compute_fingerprint(*values: object) -> str:
    """Return a digest of the `repr` of `values`, which must be the same in every process.

    The `repr` of a named tuple or a dataclass includes its class and field names, so renaming those
    changes the digest.
    """
    return xxh3_128_hexdigest(ascii((FORMAT_VERSION, values)).encode())


def compute_code_fingerprint(function: Callable[..., Any]) -> str:
    """Return a digest of the bytecode, default arguments, closure values and source file of `function`."""
    function = inspect.unwrap(function)
    if not inspect.isfunction(function):
        # The `repr` usually contains a memory address. That prevents reuse across processes, which is safe.
        return compute_fingerprint(function)
    path = Path(function.__code__.co_filename)
    source_digest = _compute_file_digest(path, path.stat().st_mtime_ns) if path.is_file() else None
    defaults = list(map(_describe_value, function.__defaults__ or ())), function.__kwdefaults__
    closure = list(map(_describe_value, _get_closure_values(function)))
    return compute_fingerprint(source_digest, _describe_value(function), defaults, closure)


def compute_globals_fingerprint(function: Callable[..., Any]) -> str:
    """Return a digest of the globals that `function` references, directly or through other functions.

    Only functions without a source file (as in a notebook) count: for the others, the file shows edits.
    """
    reachable, descriptions = [inspect.unwrap(function)], list[object]()
    for current in reachable:
        if inspect.isfunction(current) and not Path(current.__code__.co_filename).is_file():
            namespace = current.__globals__
            values = [
                namespace[name] for name in _list_referenced_names(current.__code__) if name in namespace
            ]
            reachable += [value for value in values if inspect.isfunction(value) and value not in reachable]
            descriptions += map(_describe_value, values)
    return compute_fingerprint(descriptions)


def _list_referenced_names(code: CodeType) -> list[str]:
    names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _list_referenced_names(constant)
    return names


def _describe_value(value: object) -> object:
    if inspect.isfunction(value):
        return _describe_constant(value.__code__)
    # The `repr` of a long pattern is truncated.
    return (value.pattern, value.flags) if isinstance(value, re.Pattern) else value


def _get_closure_values(function: Any) -> list[object]:
    values = []
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:
            # The enclosing function has not assigned this variable yet.
            values.append(None)
    return values


def _describe_constant(constant: object) -> object:
    if isinstance(constant, CodeType):
        return constant.co_code, constant.co_names, list(map(_describe_constant, constant.co_consts))
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


@lru_cache(maxsize=256)
def _compute_file_digest(path: Path, _mtime_ns: int) -> str:
    return xxh3_128_hexdigest(path.read_bytes())
