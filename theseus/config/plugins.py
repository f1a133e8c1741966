"""Loading user code: a workspace's operators/ directory, Python plan files, and installed plug-ins.

The directory is imported as a private package whose name is a hash of its path and contents. Two workspaces
in one process therefore never share modules, an edit takes effect at the next load, and `sys.path` is not
modified.
"""

import builtins
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from os.path import abspath
from pathlib import Path
from types import ModuleType
from typing import Any
lazy from importlib.metadata import entry_points

from xxhash import xxh3_64_hexdigest, xxh3_128

from theseus.config.text_file import read_text
from theseus.errors import InputError

OPERATORS_DIRECTORY = "operators"
ENTRY_POINT_GROUP = "theseus.operators"

_import_lock = threading.RLock()


def find_workspace_root(path: Path) -> Path:
    """Return the directory that is or contains `path`, or its parent if it is named `agents` or `plans`."""
    # Do not resolve symlinks: an agent file that is linked into a workspace belongs to that workspace.
    path = Path(abspath(path))  # noqa: PTH100
    directory = path if path.is_dir() else path.parent
    return directory.parent if directory.name in ("agents", "plans") else directory


@dataclass(frozen=True, eq=False)
class UserCode:
    """The sources of an operators/ directory, and an import finder and loader for them.

    It can be pickled for a process that has no access to the directory.
    """

    directory: Path
    sources: Mapping[str, str]
    """Source text by path relative to `directory`."""
    digest: str
    """A hash of every file in `directory`, including data files such as word lists."""

    @staticmethod
    def from_workspace(workspace: Path) -> UserCode:
        directory = workspace.absolute() / OPERATORS_DIRECTORY
        files = [
            (path, path.stat()) for path in sorted(directory.rglob("*")) if _is_tracked_file(path, directory)
        ]
        return _read_user_code(
            directory, tuple((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in files)
        )

    @property
    def package_name(self) -> str:
        return "theseus_workspace_" + xxh3_64_hexdigest(
            f"{self.directory}{self.digest}".encode(errors="replace")
        )

    def find_objects(self, predicate: Callable[[Any], bool]) -> dict[str, Any]:
        """Return the public objects that satisfy `predicate`, by name. Workspace objects override plug-ins.

        Raises InputError if a module fails to load, or if two modules define different objects with the same
        name.
        """
        objects: dict[str, Any] = {}
        defining_files: dict[str, str] = {}
        for file, module in self._import_modules().items():
            for name, value in _list_public_members(module):
                if predicate(value):
                    if objects.setdefault(name, value) is not value:
                        message = (
                            f'"{name}" is also defined in {defining_files[name]}. Rename one of the two.'
                        )
                        raise InputError(message, file=self.directory / file)
                    defining_files.setdefault(name, file)
        return {name: value for name, value in _load_entry_points() if predicate(value)} | objects

    def execute_file(self, path: Path) -> ModuleType:
        """Execute the Python file at `path`, which may `import operators.NAME`, and return it as a module."""
        source = read_text(path)
        loader: Any = self
        module = module_from_spec(ModuleSpec(f"{self.package_name}_{xxh3_64_hexdigest(bytes(path))}", loader))
        module.__file__ = str(path)
        with self._enable_imports(), _translate_load_errors(path):
            sys.modules[module.__name__] = module
            self._execute_source(source, module, allow_sibling_imports=False)
        return module

    def _import_modules(self) -> dict[str, ModuleType]:
        modules = {}
        with self._enable_imports():
            for file in self.sources:
                name = file.removesuffix(".py").removesuffix("/__init__")
                if name.startswith("_") or "/" in name or "." in name:
                    continue
                with _translate_load_errors(self.directory / file):
                    modules[file] = import_module(f"{self.package_name}.{name}")
        return modules

    @contextmanager
    def _enable_imports(self) -> Iterator[None]:
        with _import_lock:
            # The finder is never removed, because a function may import a sibling module at any later time.
            if not any(
                isinstance(finder, UserCode) and finder.package_name == self.package_name
                for finder in sys.meta_path
            ):
                sys.meta_path.insert(0, self)
            yield

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        package, _, submodule = name.partition(".")
        if package != self.package_name:
            return None
        stem = submodule.replace(".", "/")
        prefix = f"{stem}/" if stem else ""
        is_package = not stem or any(file.startswith(prefix) for file in self.sources)
        file = f"{prefix}__init__.py" if is_package else f"{stem}.py"
        if not is_package and file not in self.sources:
            return None
        loader: Any = self
        spec = ModuleSpec(
            name, loader, origin=str(self.directory / file), loader_state=file, is_package=is_package
        )
        spec.has_location = True
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        self._execute_source(
            self.sources.get(module.__spec__.loader_state, ""), module, allow_sibling_imports=True
        )

    def _execute_source(self, source: str, module: Any, *, allow_sibling_imports: bool) -> None:
        def import_with_workspace(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            top_level, dot, submodule = name.partition(".")
            if level == 0 and top_level == OPERATORS_DIRECTORY:
                imported = __import__(self.package_name + dot + submodule, fromlist=fromlist)
                return imported if fromlist else sys.modules[self.package_name]
            if level == 0 and allow_sibling_imports and self._is_sibling(top_level, module):
                imported = __import__(f"{self.package_name}.{name}", fromlist=fromlist)
                return imported if fromlist else sys.modules[f"{self.package_name}.{top_level}"]
            return __import__(name, globals, locals, fromlist, level)

        module.__builtins__ = {**vars(builtins), "__import__": import_with_workspace}
        exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))

    def _is_sibling(self, name: str, importer: ModuleType) -> bool:
        """Return whether `import name` in `importer` refers to a module in the operators/ directory.

        A file named email.py or spacy.py must not shadow the library that it wraps.
        """
        exists = f"{name}.py" in self.sources or f"{name}/__init__.py" in self.sources
        return (
            exists
            and name not in sys.stdlib_module_names
            and importer.__name__ != f"{self.package_name}.{name}"
        )


def _is_tracked_file(path: Path, directory: Path) -> bool:
    return path.is_file() and not any(
        part.startswith((".", "__pycache__")) for part in path.relative_to(directory).parts
    )


@lru_cache(maxsize=64)
def _read_user_code(directory: Path, files: tuple[tuple[Path, int, int, int], ...]) -> UserCode:
    sources, digest = {}, xxh3_128()
    for path, size, *_ in files:
        name = path.relative_to(directory).as_posix()
        digest.update(f"{name}\0{size}\0".encode(errors="replace"))
        try:
            digest.update(path.read_bytes())
        except OSError as error:
            raise InputError(f"cannot read this file: {error.strerror}.", file=path) from None
        if path.suffix == ".py":
            sources[name] = read_text(path)
    return UserCode(directory, sources, digest.hexdigest())


def _list_public_members(module: ModuleType) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in vars(module).items() if not name.startswith("_")]


@cache
def _load_entry_points() -> list[tuple[str, Any]]:
    """Return (name, object) pairs from installed plug-ins. An entry point names an object or a module."""
    members = []
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            loaded = entry_point.load()
        except Exception as error:
            raise InputError(
                f'the plug-in "{entry_point.value}" failed to load ({error!r}). Repair or remove it.'
            ) from error
        members += (
            _list_public_members(loaded) if isinstance(loaded, ModuleType) else [(entry_point.name, loaded)]
        )
    return members


@contextmanager
def _translate_load_errors(path: Path) -> Iterator[None]:
    """Convert any exception in the block to an InputError at the last executed line of `path`."""
    try:
        yield
    except SyntaxError as error:
        message = f"this is not valid Python: {error.msg}."
        raise InputError(message, file=Path(error.filename or path), line=error.lineno) from None
    except (Exception, SystemExit) as error:
        if isinstance(error, InputError) and error.file:
            raise
        line_numbers = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        message = error.problem if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(message, file=path, line=line_numbers[-1] if line_numbers else None) from error
