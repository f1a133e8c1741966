"""The iExtractor paper's experiment, and the index's targets: `python -m benchmarks.search [PART...]`."""
