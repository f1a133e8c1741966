import argparse

from benchmarks.harness import run_parts
from benchmarks.reuse import exactness, modes, optimizer, sizes

PARTS = (
    modes.treaties,
    modes.leaders,
    modes.figures,
    modes.cheap,
    modes.reread,
    modes.learned,
    optimizer.plans,
    sizes.sizes,
    exactness.exact,
)

parser = argparse.ArgumentParser(prog="python -m benchmarks.reuse", description='Needs the "ner" extra.')
parser.add_argument("--all", action="store_true", help="Time every step, and check every page (slow).")
run_parts(parser, PARTS)
