"""Hashes of an agent file's settings, from which a check learns what was edited since the last one."""

from collections.abc import Mapping

from theseus.agents.config import AgentConfig
from theseus.changes.rules import ChangeRules
from theseus.changes.state import ConfigHashes, hash_settings
from theseus.documents import Field, Wrapper


def compute_config_hashes(
    config: AgentConfig, wrapper: Wrapper, rules: ChangeRules, program_fingerprint: str | None
) -> ConfigHashes:
    fields = hash_fields(wrapper.field_specs)
    request = (config.form, config.json, config.method)
    extraction = (
        config.records,
        config.select,
        wrapper.ignore,
        config.filters,
        config.encoding,
        config.format,
        bool(fields),
    )
    key = [(name, fields.get(name)) for name in rules.key_fields]
    details_hash = 0
    if details := config.details:
        details_hash = hash_settings(
            details.url, hash_fields(details.fields), details.encoding, details.format
        )
    return ConfigHashes(
        identity=hash_settings(
            request, extraction, key, program_fingerprint and (program_fingerprint, fields)
        ),
        fields={} if program_fingerprint else fields,
        where=hash_where(rules),
        pagination=hash_settings(config.next, config.crawl, config.sitemap, config.max_pages),
        details=details_hash,
    )


def hash_fields(specs: Mapping[str, str | Field]) -> dict[str, int]:
    """Hash how each field is extracted. `watch` is left out, since it does not change the values."""
    fields = {name: Field(spec) if isinstance(spec, str) else spec for name, spec in specs.items()}
    return {
        name: hash_settings(field.select, field.type, field.pattern, field.all, field.decimal, field.order)
        for name, field in fields.items()
    }


def hash_where(rules: ChangeRules) -> int:
    return hash_settings(rules.where.text) if rules.where else 0
