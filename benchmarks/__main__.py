"""Run every benchmark, or the named ones, each in a separate process: `python -m benchmarks [NAME...]`."""

import subprocess
import sys

BENCHMARKS = (
    *("wide", "deep", "sizes", "commands", "executor", "documents", "products"),
    *("faults", "mutations", "noise", "page_types", "history"),
    *("store", "cluster", "serve", "reuse", "search", "importing"),
)


def main():
    names = sys.argv[1:] or BENCHMARKS
    if unknown_names := set(names) - set(BENCHMARKS):
        sys.exit(
            f"Unknown benchmark: {', '.join(sorted(unknown_names))}. Choose from: {', '.join(BENCHMARKS)}."
        )
    failed_names = []
    for name in names:
        print(f"\n## {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            failed_names.append(name)
    sys.exit(f"These benchmarks failed: {', '.join(failed_names)}" if failed_names else 0)


if __name__ == "__main__":
    main()
