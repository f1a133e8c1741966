import argparse

from benchmarks.harness import run_parts
from benchmarks.search import examples, maintenance, queries, signatures

PARTS = (
    queries.baselines,
    queries.scale,
    signatures.schemes,
    signatures.signatures,
    maintenance.building,
    maintenance.history,
    examples.examples,
)

parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description="Needs tantivy and ripgrep.")
parser.add_argument("--patterns", type=int, default=100, help="Patterns per length and corpus.")
parser.add_argument("--scans", type=int, default=10, help="Patterns per length for the scan baselines.")
parser.add_argument(
    "--megabytes", type=float, default=0, help="Pad smaller corpora to this size with enciphered copies."
)
parser.add_argument("--seed", type=int, default=1)
run_parts(parser, PARTS)
