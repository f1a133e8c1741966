"""Train the main content model on the development part of `wcxb-dev`, and write its model.json.

LightGBM is needed here only: `uv run --with lightgbm python -m benchmarks.noise_training`.
The pages and their labels are WCXB's (CC BY 4.0).
"""

import json
import random
from collections import Counter

import lightgbm
import numpy
from selectolax.lexbor import LexborHTMLParser

from benchmarks.noise_corpora import PROSE_PAGE_TYPES, list_labelled_pages, normalize_text
from theseus.documents.main_content.features import FeatureExtractor
from theseus.documents.main_content.model import MODEL_PATH
from theseus.documents.main_content.outline import Outline

BLOCKS_PER_PAGE = 120
TREE_COUNT = 80
PARAMETERS = {
    "objective": "binary",
    "num_leaves": 20,
    "learning_rate": 0.13,
    "min_data_in_leaf": 150,
    "feature_fraction": 0.4,
    "lambda_l2": 30,
    "max_bin": 31,
    "use_missing": False,
    "num_threads": 1,
    "seed": 0,
    "verbose": -1,
}


def iter_examples(page):
    """Yield `(features, is_content, weight)` for the snippets of `page` and a sample of its other blocks."""
    body = LexborHTMLParser(page.path.read_bytes(), scripting=True).body
    if body is None:
        return
    outline = Outline(body)
    extractor = FeatureExtractor(outline)
    texts = [normalize_text("".join(block.texts)) for block in outline.blocks]
    text_counts = Counter(texts)
    main_text = normalize_text(page.main_content)
    labels = {}
    for index in random.Random(0).sample(range(len(texts)), min(BLOCKS_PER_PAGE, len(texts))):
        text = texts[index]
        if text in main_text or (len(text) > 80 and (text[:40] in main_text or text[-40:] in main_text)):
            # A short or repeated text may match the main content by coincidence.
            if len(text) >= 12 and text_counts[text] == 1:
                labels[index] = True, 1 if len(text) >= 25 else 0.3
        else:
            # On other page types, the labelled main content omits much that a reader wants.
            labels[index] = False, 1 if page.page_type in {*PROSE_PAGE_TYPES, "service"} else 0.3
    for is_content, snippets in ((False, page.boilerplate_snippets), (True, page.content_snippets)):
        for snippet in filter(None, map(normalize_text, snippets)):
            indexes = [index for index, text in enumerate(texts) if snippet in text]
            if is_content and len(indexes) == 1:
                labels[indexes[0]] = True, 6
            elif not is_content and indexes and (len(texts[indexes[0]]) <= 40 or snippet not in main_text):
                labels[indexes[0]] = False, 4
    for index, (is_content, weight) in labels.items():
        yield extractor.extract_features(outline.blocks[index]), is_content, weight


def convert_tree(node):
    if "leaf_value" in node:
        return round(node["leaf_value"], 3)
    children = convert_tree(node["left_child"]), convert_tree(node["right_child"])
    return [node["split_feature"], round(node["threshold"], 4), *children]


def main():
    examples = [example for page in list_labelled_pages(held_out=False) for example in iter_examples(page)]
    features, labels, weights = (numpy.array(column, dtype=float) for column in zip(*examples, strict=True))
    model = lightgbm.train(PARAMETERS, lightgbm.Dataset(features, labels, weight=weights), TREE_COUNT)
    trees = [convert_tree(tree["tree_structure"]) for tree in model.dump_model()["tree_info"]]
    lines = (json.dumps(tree, separators=(",", ":")) for tree in trees)
    MODEL_PATH.write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8")
    print(f"Trained on {len(examples):,} blocks; wrote {MODEL_PATH.stat().st_size:,} bytes.")


if __name__ == "__main__":
    main()
