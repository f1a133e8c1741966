"""Train the page type model of `theseus add` on the development part of wcxb-dev, and on `products`.

    uv run --with scikit-learn python -m benchmarks.page_types_training [--cache FILE]

It prints the recall under cross-validation by host, and rewrites theseus/inference/page_type_model.json.
"""

import argparse
import json
from pathlib import Path

import msgspec
import numpy as np
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from benchmarks.harness import print_table
from benchmarks.page_types_corpus import list_pages, list_product_pages
from theseus.inference import page_type
from theseus.inference.page_type import PageTypeModel, PageTypeProbabilities, choose_page_type, compress_value
from theseus.inference.ranking import analyze_page

PAGE_TYPES = PageTypeProbabilities._fields
LEARNING_RATE = 0.06
FOLD_COUNT = 5
METADATA_PREFIXES = ("schema_", "body_", "graph_", "meta_", "path_", "class_")
PLAIN_PAGE_WEIGHT = 0.4


def load_features(pages, cache_path):
    """Return the features of each of `pages`, from `cache_path` if that file exists."""
    if cache_path and cache_path.exists():
        return json.loads(cache_path.read_bytes())
    features = [analyze_page(page.load_document()).features for page in pages]
    if cache_path:
        cache_path.write_text(json.dumps(features), encoding="utf-8")
    return features


def export_tree(tree, index=0):
    if tree.children_left[index] < 0:
        return round(tree.value[index].item() * LEARNING_RATE, 4)
    return [
        int(tree.feature[index]),
        round(float(tree.threshold[index]), 5),
        export_tree(tree, tree.children_left[index]),
        export_tree(tree, tree.children_right[index]),
    ]


def remove_metadata(features):
    return {name: value for name, value in features.items() if not name.startswith(METADATA_PREFIXES)} | {
        "path_depth": -1,
        "path_slug_words": -1,
    }


def train_model(features, labels):
    # The corpus has few plain pages, so the model also sees each page without its metadata and class names.
    weights = [1] * len(features) + [PLAIN_PAGE_WEIGHT] * len(features)
    features, labels = [*features, *map(remove_metadata, features)], np.tile(labels, 2)
    names = sorted({name for page_features in features for name in page_features})
    values = np.array([[page_features.get(name, 0) for name in names] for page_features in features])
    scales = np.where(values.max(axis=0) <= 1, 10, 1)
    compressed = np.vectorize(compress_value)(values, scales)
    means, deviations = compressed.mean(axis=0), np.maximum(compressed.std(axis=0), 0.05)
    regression = LogisticRegression(alpha=20, max_iter=1000)
    regression.fit((compressed - means) / deviations, labels, weights)
    coefficients = regression.coef_ / deviations
    boosting = GradientBoostingClassifier(
        n_estimators=120,
        max_depth=4,
        learning_rate=LEARNING_RATE,
        subsample=0.7,
        max_features=0.15,
        min_samples_leaf=8,
        init="zero",
        random_state=0,
    ).fit(values, labels, weights)
    return PageTypeModel(
        feature_names=names,
        scales=scales.tolist(),
        coefficients=coefficients.round(5).tolist(),
        intercepts=(regression.intercept_ - coefficients @ means).round(5).tolist(),
        trees=[[export_tree(estimator.tree_) for estimator in column] for column in boosting.estimators_.T],
    )


def cross_validate(features, labels, hosts):
    """Return the probabilities of each page under a model that saw no page of its host."""
    probabilities = np.zeros((len(labels), len(PAGE_TYPES)))
    for training_indexes, test_indexes in GroupKFold(FOLD_COUNT).split(features, labels, hosts):
        model = train_model([features[index] for index in training_indexes], labels[training_indexes])
        probabilities[test_indexes] = [model.predict_probabilities(features[index]) for index in test_indexes]
    return probabilities


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, help="A file in which to keep the features between runs.")
    pages = [*list_pages(held_out=False), *list_product_pages()]
    features = load_features(pages, parser.parse_args().cache)
    labels = np.array([PAGE_TYPES.index(page.page_type) for page in pages])
    probabilities = cross_validate(features, labels, [page.host for page in pages])
    predictions = np.array(
        [
            PAGE_TYPES.index(choose_page_type(page_features, PageTypeProbabilities(*row)))
            for page_features, row in zip(features, probabilities, strict=True)
        ]
    )
    print_table(
        "Candidate type before the coverage check, cross-validated by host",
        ("type", "pages", "recall"),
        [
            (name, int(sum(labels == label)), float(np.mean(predictions[labels == label] == label)))
            for label, name in enumerate(PAGE_TYPES)
        ],
    )
    model_path = Path(page_type.__file__).with_name(page_type.MODEL_FILE)
    model_path.write_bytes(msgspec.json.encode(train_model(features, labels)) + b"\n")


if __name__ == "__main__":
    main()
