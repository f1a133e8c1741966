"""Evaluate the gradient-boosted trees in model.json, which benchmarks/noise_training.py writes."""

import json
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

MODEL_PATH = Path(__file__).with_name("model.json")


def predict_content_probability(features: Sequence[float]) -> float:
    """Return the probability that the block with `features` is main content."""
    score = 0.0
    for node in _load_trees():
        while type(node) is list:
            node = node[2] if features[node[0]] <= node[1] else node[3]
        score += node
    return 1 / (1 + math.exp(-score))


@cache
def _load_trees() -> list[Any]:
    """A tree is a score, or `[feature_index, threshold, left_tree, right_tree]`."""
    trees: list[Any] = json.loads(MODEL_PATH.read_bytes())
    return trees
