"""Load a plan from a YAML or Python file."""

import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from theseus import operators
from theseus.config.plugins import UserCode, find_workspace_root
from theseus.config.secrets import SecretExpander, Secrets
from theseus.config.text_file import read_text
from theseus.config.yaml_file import YamlFile
from theseus.dataflow import Plan
from theseus.dataflow.compiler import MAX_NESTING
from theseus.dataflow.declaration import get_declaration, to_snake_case
from theseus.dataflow.plan_file import read_plan
from theseus.errors import InputError, format_suggestion
from theseus.operators.field_inference import validate_field_references
from theseus.operators.rewriting import rewrite

_DEFINITION_PATTERN = re.compile(r"^(?:class|def|async def) +(\w+)", re.MULTILINE)


def load_plan(
    path: str | Path,
    *,
    workspace: Path | None = None,
    expand: Callable[[str], str] | None = None,
    redact: Callable[[str], str] = str,
) -> Plan:
    """Return the validated and rewritten plan in `path`: a .yaml file, or a .py file that defines `plan`.

    By default, `${NAME}` is expanded from the environment and the .env file of `workspace`. A caller that
    passes `expand` should also pass `redact`, which masks the expanded values in errors and output.
    Raises InputError if the file is missing or invalid.
    """
    loader = PlanLoader(workspace or find_workspace_root(Path(path)), expand, redact)
    try:
        return rewrite(loader.load_plan_file(Path(path)))
    except InputError as error:
        error.problem = loader.redact(error.problem)
        error.args = (error.problem,)
        raise


class PlanLoader:
    """Resolves what a plan file refers to: operator names, other plan files and secrets."""

    def __init__(
        self, workspace: Path, expand: Callable[[str], str] | None = None, redact: Callable[[str], str] = str
    ) -> None:
        self.workspace = workspace
        secrets = Secrets(workspace)
        self.expand: Callable[[str], str] = expand or SecretExpander(secrets).expand_data
        self.redact: Callable[[str], str] = redact if expand else secrets.redact
        self._built_in_names = {to_snake_case(name): name for name in operators.BUILT_IN}
        self._plans: dict[Path, Plan | None] = {}
        """Plans by resolved path. The value is None while that file is being loaded."""

    def load_plan_file(self, path: Path) -> Plan:
        """Return the plan in `path`, which is loaded at most once."""
        if "\0" in str(path) or path.suffix.lower() not in (".yaml", ".yml", ".py"):
            raise InputError(f'a plan must be a .yaml or a .py file, got "{path.name}".')
        if not _is_file(path):
            raise InputError(f"there is no file {path}. A path is relative to the file that contains it.")
        resolved_path = path.resolve()
        if resolved_path not in self._plans:
            if sum(plan is None for plan in self._plans.values()) > MAX_NESTING:
                raise InputError(f"sub-plans nest deeper than the limit of {MAX_NESTING}, at {path.name}.")
            self._plans[resolved_path] = None
            is_python = path.suffix.lower() == ".py"
            self._plans[resolved_path] = (
                self._load_python_plan(path) if is_python else read_plan(YamlFile.read(path), self)
            )
        if (plan := self._plans[resolved_path]) is None:
            raise InputError(f"{path.name} contains itself. To repeat steps, use loop.")
        return plan

    def _load_python_plan(self, path: Path) -> Plan:
        plan = getattr(self._user_code.execute_file(path), "plan", None)
        if not isinstance(plan, Plan):
            raise InputError('this file must set "plan", as in: plan = Plan().', file=path)
        plan.redact = self.redact
        try:
            self.validate_plan(plan)
        except InputError as error:
            raise InputError(
                error.problem, file=path, line=_find_step_line(path, error.key_path[1:2])
            ) from None
        return plan

    def validate_plan(self, plan: Plan) -> None:
        plan.validate()
        validate_field_references(plan)

    def find_operator(self, name: str) -> Any:
        """Return the operator class whose YAML key is `name`, or None."""
        # Workspace operators take precedence, so that adding a built-in never changes an existing plan.
        if name in self._built_in_names and name not in self._defined_names:
            return getattr(operators, self._built_in_names[name])
        return self.workspace_operators.get(name) or getattr(
            operators, self._built_in_names.get(name, ""), None
        )

    def suggest_operator(self, name: str) -> str:
        """Return a hint for the unknown operator `name`, or an empty string."""
        if (
            to_snake_case(name)
            in self._defined_names - self.workspace_operators.keys() - self._built_in_names.keys()
        ):
            return " If it is the one in operators/, put @operator above it."
        return format_suggestion(to_snake_case(name), [*self._built_in_names, *self.workspace_operators])

    @cached_property
    def _user_code(self) -> UserCode:
        return UserCode.from_workspace(self.workspace)

    @cached_property
    def _defined_names(self) -> set[str]:
        """The YAML keys of all definitions in operators/. A text scan avoids the cost of importing them."""
        return {
            to_snake_case(name)
            for source in self._user_code.sources.values()
            for name in _DEFINITION_PATTERN.findall(source)
        }

    @cached_property
    def workspace_operators(self) -> dict[str, Any]:
        operator_classes = self._user_code.find_objects(
            lambda value: isinstance(value, type) and get_declaration(value) is not None
        )
        return {to_snake_case(name): operator_class for name, operator_class in operator_classes.items()}


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # The name is too long.
        return False


def _find_step_line(path: Path, names: tuple[str | int, ...]) -> int | None:
    """Return the line of the Python plan `path` that adds a step or output in `names` by a literal name."""
    source = read_text(path)
    for name in names:
        if match := re.search(rf"""\.(?:step|output)\(\s*["']{re.escape(str(name))}["']""", source):
            return source.count("\n", 0, match.start()) + 1
    return None
