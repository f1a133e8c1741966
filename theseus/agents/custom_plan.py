"""Compiles an agent whose `plan` key names the user's own plan."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct, to_builtins

from theseus.agents.compiled_agent import CompiledAgent, find_changes_step, find_deciding_step
from theseus.agents.config import AgentConfig
from theseus.agents.config_hashes import hash_fields
from theseus.changes.details import DetailPages
from theseus.changes.state import ConfigHashes, hash_settings
from theseus.config.conversion import prefix_error_path
from theseus.config.secrets import SecretExpander, SecretMask
from theseus.dataflow import Fork, Plan, Port
from theseus.dataflow.plan import Step
from theseus.dataflow.run import bind_inputs
from theseus.delivery import validate_plan_destinations
from theseus.documents.limits import ResourceLimits
from theseus.errors import InputError
from theseus.operators.changes import Changes, to_tuple
from theseus.operators.configured_urls import find_configured_urls
from theseus.operators.field_inference import is_built_in
from theseus.operators.loading import load_plan


def compile_custom_plan(
    config: AgentConfig, directory: Path, root: Path, expander: SecretExpander
) -> CompiledAgent:
    secrets = expander.secrets
    with prefix_error_path("plan"):
        plan = load_plan(
            directory / config.plan, workspace=root, expand=expander.expand_data, redact=secrets.redact
        )
        validate_plan_destinations(plan, secrets, root)
        _validate_changes_steps(plan)
    inputs = bind_inputs(plan, expander.expand_data(config.inputs, "inputs"))
    changes = find_changes_step(plan)
    hashes = _compute_hashes(plan, changes, inputs, expander.create_mask()) if changes else ConfigHashes(0)
    settings: list[object] = [config.headers, config.cookies, config.login, config.browser]
    if changes:
        settings.append(hashes)
        if find_deciding_step(plan):
            # An unchanged page ends the check before Changes could notice an edit.
            settings.append(changes.operator.rules_hash)
    noise_settings = {"noise_filter": config.noise_filter, "always_report": config.always_report}
    return CompiledAgent(
        plan=plan,
        config_hashes=hashes,
        settings_hash=hash_settings(*settings),
        inputs=inputs,
        configured_urls=find_configured_urls(plan, inputs),
        user_step_names=frozenset(plan.steps),
        limits=ResourceLimits.from_settings(config.max_cpu_time, config.max_memory),
        follows_links=False,
        changes_overrides={
            name: value for name, value in noise_settings.items() if value not in (None, [], "")
        },
    )


def _validate_changes_steps(plan: Plan) -> None:
    names = list(_iter_changes_steps(plan))
    if len(names) > 1:
        raise InputError(
            f'steps "{names[0]}" and "{names[1]}" both use changes, but an agent has one set of records. '
            "Concat them, or make two agents."
        )
    if names and "/" in names[0]:
        raise InputError(
            f'step "{names[0]}" uses changes inside a fork. Make the records the output of the fork, '
            "and compare them in the outer plan."
        )


def _iter_changes_steps(plan: Plan) -> Iterator[str]:
    for step in plan.steps.values():
        if isinstance(step.operator, Changes):
            yield step.name
        elif isinstance(step.operator, Fork):
            yield from (f"{step.name}/{name}" for name in _iter_changes_steps(step.operator.plan))


def _compute_hashes(plan: Plan, changes: Step, inputs: Mapping[str, Any], mask: SecretMask) -> ConfigHashes:
    operator = changes.operator
    upstream = [_describe_step(plan, name, inputs) for name in sorted(_find_ancestors(plan, changes))]
    details = operator.detail_pages
    details_hash = 0
    if isinstance(details, DetailPages):
        wrapper = details.wrapper
        fields = hash_fields(wrapper.fields)
        details_hash = hash_settings(mask.redact(details.url), fields, wrapper.encoding, wrapper.format)
    return ConfigHashes(
        # Renewing a secret must not start a new baseline.
        identity=hash_settings(mask.redact(upstream), to_tuple(operator.key)),
        where=hash_settings(operator.rules.where.text) if isinstance(operator.where, str) else 0,
        details=details_hash,
    )


def _find_ancestors(plan: Plan, changes: Step) -> set[str]:
    """Return the steps and inputs that decide which records reach `changes`."""
    ancestors: set[str] = set()
    stack = [port.step for parameter, port in changes.reads if parameter == "records"]
    while stack:
        if (name := stack.pop()) not in ancestors:
            ancestors.add(name)
            stack += [port.step for _, port in plan.steps[name].reads] if name in plan.steps else []
    return ancestors


def _describe_step(plan: Plan, name: str, inputs: Mapping[str, Any]) -> Any:
    if name not in plan.steps:
        return _to_stable_json(inputs.get(name))
    step = plan.steps[name]
    return [
        step.declaration.name,
        {key: _to_stable_json(getattr(step.operator, key)) for key in step.declaration.parameters},
        # The setting is only a path, so an edit of the program would go unnoticed.
        *([step.operator.compiled.fingerprint] if is_built_in(step.operator, "Xlog") else []),
    ]


def _to_stable_json(value: Any) -> Any:
    """Convert a setting to JSON data that is the same in every process."""
    if isinstance(value, Plan):
        return [_describe_step(value, name, {}) for name in value.steps]
    if isinstance(value, dict):
        return {str(key): _to_stable_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_stable_json(item) for item in value]
    if isinstance(value, Struct):
        return to_builtins(value, enc_hook=_to_stable_json)
    if value is None or isinstance(value, str | int | float):
        return value
    # The repr of another object may hold a memory address, and a path changes when a workspace moves.
    return str(value) if isinstance(value, Port) else getattr(value, "fingerprint", type(value).__name__)
