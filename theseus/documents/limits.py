"""Resource limits for parsing a document."""

from dataclasses import dataclass

from theseus.config.durations import parse_duration
from theseus.config.sizes import parse_size
from theseus.errors import InputError, TheseusError

MAX_JSON_DEPTH = 200
MAX_RECORDS = 1_000_000
MAX_PDF_PAGES = 10_000
# CPU time allowed per pattern and page, plus the same again for every 2 MB searched.
PATTERN_TIMEOUT_SECONDS = 2.0
DEFAULT_CPU_SECONDS = 20
CPU_SECONDS_PER_MEGABYTE = 2
DEFAULT_MEMORY_BYTES = 250_000_000
MEMORY_PER_INPUT_BYTE = 100


class DocumentError(TheseusError):
    """A page is truncated, malformed, in an unexpected format or over a limit."""


class ResourceLimitError(DocumentError):
    """The work on a page exceeded its limit on CPU time or memory."""


@dataclass(frozen=True)
class ResourceLimits:
    """The CPU time and memory allowed for one page. None is a default that grows with the page."""

    cpu_seconds: float | None = None
    memory_bytes: int | None = None

    @classmethod
    def from_settings(cls, max_cpu_time: str | float | None, max_memory: str | int | None) -> ResourceLimits:
        """Parse the agent keys of these names. Raises InputError if one is malformed or not positive."""
        seconds = (
            parse_duration(max_cpu_time, ("max_cpu_time",)) if isinstance(max_cpu_time, str) else max_cpu_time
        )
        size = None if max_memory is None else parse_size(max_memory, "max_memory")
        for key, value in (("max_cpu_time", seconds), ("max_memory", size)):
            if value is not None and not value > 0:
                raise InputError(f'"{key}" must be more than 0, got {value:g}.', key_path=(key,))
        return cls(seconds, size)

    def get_cpu_seconds(self, input_size: int) -> float:
        return self.cpu_seconds or DEFAULT_CPU_SECONDS + CPU_SECONDS_PER_MEGABYTE * input_size // 10**6

    def get_memory_bytes(self, input_size: int) -> int:
        return self.memory_bytes or DEFAULT_MEMORY_BYTES + MEMORY_PER_INPUT_BYTE * input_size

    def make_time_error(self, input_size: int) -> ResourceLimitError:
        return ResourceLimitError(
            f"reading the page took more than {self.get_cpu_seconds(input_size):g} s of CPU time, which is "
            'the time limit. Simplify the selectors, or increase "max_cpu_time".'
        )

    def make_memory_error(self, input_size: int) -> ResourceLimitError:
        return ResourceLimitError(
            f"reading the page needs more than {self.get_memory_bytes(input_size) / 1e6:,.0f} MB, which is "
            'the memory limit. Simplify the selectors, or increase "max_memory".'
        )


DEFAULT_LIMITS = ResourceLimits()


def check_record_count(count: int) -> None:
    """Raise DocumentError if `count` exceeds `MAX_RECORDS`."""
    if count > MAX_RECORDS:
        raise DocumentError(
            f"the page has more than {MAX_RECORDS:,} records, which is the limit. "
            "Narrow the records selector, or fetch the data in pages."
        )
