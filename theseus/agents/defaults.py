"""theseus.yaml: settings that all of a workspace's agents share, or all with one tag."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from theseus.agents.config import AgentConfig, to_list
from theseus.agents.paths import SETTINGS_FILE
from theseus.config.conversion import KeyPath, convert_settings, prefix_error_path
from theseus.config.yaml_file import YamlFile
from theseus.delivery.review_settings import ReviewModel
from theseus.errors import InputError
lazy from theseus.extraction.chat_client import validate_endpoint

_UNSHAREABLE_KEYS = ("url", "urls", "urls_file", "tags", "title", "plan", "inputs")
_SCHEDULE_KEYS = ("every", "cron")


class WorkspaceConfig(Struct, forbid_unknown_fields=True):
    defaults: AgentConfig | None = None
    """Keys of an agent file, for every agent."""
    tags: dict[str, AgentConfig | None] = {}
    """Keys of an agent file, for the agents with each tag."""
    language_model: ReviewModel | None = None
    """The model for `alert_when` and `summary`."""


class WorkspaceDefaults:
    def __init__(self, root: Path) -> None:
        path = root / SETTINGS_FILE
        self._file = YamlFile.read(path) if path.is_file() else None
        self._groups: dict[KeyPath, dict[str, Any]] = {}
        self._language_model: ReviewModel | None = None
        if self._file and (data := self._file.data) is not None:
            self._language_model = self._file.convert(WorkspaceConfig).language_model
            with self._file.locate_errors():
                _validate_language_model(self._language_model)
            self._groups = {("tags", tag): keys or {} for tag, keys in data.get("tags", {}).items()}
            self._groups["defaults",] = data.get("defaults") or {}
            for key_path, keys in self._groups.items():
                for key in keys.keys() & _UNSHAREABLE_KEYS:
                    raise self._file.make_error(
                        (*key_path, key), f'"{key}" cannot be shared. Move it to an agent file.'
                    )

    @contextmanager
    def apply_to(self, agent_file: YamlFile) -> Iterator[AgentConfig]:
        """Yield the merged settings. Precedence: the agent's keys, its tags from last to first, the defaults.

        An InputError raised inside gets the line of whichever file the key came from.
        """
        if agent_file.data is None:
            raise agent_file.make_error((), 'the file is empty. Write at least "url: https://example.org".')
        config, inherited = agent_file.convert(AgentConfig), dict[str, KeyPath]()
        for key_path in [("defaults",), *(("tags", tag) for tag in to_list(config.tags))]:
            _override_keys(inherited, dict.fromkeys(self._groups.get(key_path, ()), key_path))
        if inherited:
            _override_keys(inherited, dict.fromkeys(agent_file.data, ()))
            inherited = {key: key_path for key, key_path in inherited.items() if key_path}
            config = convert_settings(
                {key: self._groups[key_path][key] for key, key_path in inherited.items()} | agent_file.data,
                AgentConfig,
            )
        with agent_file.locate_errors():
            try:
                yield self._add_language_model(config)
            except InputError as error:
                origin = (
                    inherited.get(str(error.key_path[0])) if error.key_path and error.file is None else None
                )
                if self._file and origin:
                    raise self._file.make_error((*origin, *error.key_path), error.problem) from None
                raise

    def _add_language_model(self, config: AgentConfig) -> AgentConfig:
        if not (config.alert_when or config.summary):
            return config
        _validate_language_model(config.language_model)
        if model := config.language_model or self._language_model:
            return replace(config, language_model=model)
        key = "alert_when" if config.alert_when else "summary"
        example = "language_model: {endpoint: http://localhost:11434/v1, model: NAME}"
        raise InputError(
            f'"{key}" needs a language model. Add "{example}" to {SETTINGS_FILE}.', key_path=(key,)
        )


def _validate_language_model(model: ReviewModel | None) -> None:
    # An endpoint with a variable is validated when it is used.
    if model and "${" not in model.endpoint:
        with prefix_error_path("language_model"):
            validate_endpoint(model.endpoint, model.key)


def _override_keys(origins: dict[str, KeyPath], overrides: dict[str, KeyPath]) -> None:
    if not overrides.keys().isdisjoint(_SCHEDULE_KEYS):
        for key in _SCHEDULE_KEYS:
            origins.pop(key, None)
    origins.update(overrides)
