"""YAML, typed conversion, secrets, durations, schedules and plug-ins."""
