"""The Delex paper's experiment, and the reuse targets: `python -m benchmarks.reuse [PART...]`."""
