"""Benchmark utilities: process and function timing, result tables, and installation of the compared tools."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

THESEUS_EXECUTABLE = str(Path(sys.executable).with_name("theseus"))
PEER_REQUIREMENTS = ("Scrapy==2.20.*", "urlwatch==2.29.*")

# A child's peak memory starts from its parent's, so a small process does the launching.
_LAUNCHER_SOURCE = """
import os, sys, time
start_time = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
metrics = time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss
with open(sys.argv[1], "w") as file:
    print(*metrics, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class ProcessMeasurement:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str


def run_process(*command, cwd=None, env=None, allowed_exit_codes=(0,)):
    """Measure `command`, including start-up. Exits unless its code is in `allowed_exit_codes`."""
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as metrics_file:
        process = subprocess.run(
            [sys.executable, "-S", "-c", _LAUNCHER_SOURCE, metrics_file.name, *map(str, command)],
            cwd=cwd,
            # Installed programs run from cached bytecode, so a checkout may cache its own.
            env={**os.environ, "PYTHONDONTWRITEBYTECODE": "", **(env or {})},
            capture_output=True,
            encoding="utf-8",
        )
        if process.returncode not in allowed_exit_codes:
            sys.exit(f"{command[0]} exited with {process.returncode}:\n{process.stderr[-3000:]}")
        seconds, cpu_seconds, peak_memory = map(float, metrics_file.read().split())
    # The peak is in bytes on macOS and in kilobytes elsewhere.
    return ProcessMeasurement(
        seconds, cpu_seconds, peak_memory / (2**20 if sys.platform == "darwin" else 2**10), process.stdout
    )


def measure_best_seconds(function, repeat=3):
    """Return the shortest duration of `repeat` calls of `function`. Other load only adds time."""
    durations = []
    for _ in range(repeat):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def compare_to_minimum(value, target, unit=""):
    """Return three table cells: `value`, `target`, and whether `value` is at least `target`."""
    return _format_cell(value) + unit, f">= {target:,g}{unit}", "met" if value >= target else "MISSED"


def compare_to_maximum(value, target, unit=""):
    return _format_cell(value) + unit, f"<= {target:,g}{unit}", "met" if value <= target else "MISSED"


def print_table(title, header, rows):
    """Print a Markdown table. Short rows are padded with empty cells."""
    lines = [[*map(_format_cell, row), *[""] * (len(header) - len(row))] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths, strict=False)), "|", flush=True)


def _format_cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def run_parts(parser, parts):
    """Call `part(temporary_directory, options)` for each of `parts` named on the command line, or for all."""
    parts_by_name = {part.__name__: part for part in parts}
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"Any of {', '.join(parts_by_name)}. Default: all."
    )
    options = parser.parse_args()
    if unknown_names := set(options.parts) - parts_by_name.keys():
        parser.error(f"there is no part named {unknown_names.pop()}")
    for name in options.parts or parts_by_name:
        with tempfile.TemporaryDirectory() as directory:
            parts_by_name[name](Path(directory), options)


def get_peers_bin_directory(configured_directory=None):
    """Return the `bin` directory of the virtual environment that has Scrapy and urlwatch.

    Without `configured_directory` or THESEUS_PEERS, the environment is created on first use.
    """
    if configured_directory := configured_directory or os.environ.get("THESEUS_PEERS"):
        return Path(configured_directory, "bin")
    venv_directory = Path(tempfile.gettempdir(), "theseus-peers")
    if not (venv_directory / "bin" / "urlwatch").exists():
        print(f"Installing {' and '.join(PEER_REQUIREMENTS)} in {venv_directory}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", venv_directory], check=True)
        subprocess.run([venv_directory / "bin" / "pip", "install", "--quiet", *PEER_REQUIREMENTS], check=True)
    return venv_directory / "bin"
