"""Named entity recognition with any token-classification model that transformers can load.

After changing the results, change `NER_FINGERPRINT` in `builtin_fingerprints.py`.
"""

import os
from collections.abc import Iterator, Sequence
from functools import cache, partial
from importlib.util import find_spec
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

lazy import torch
lazy from huggingface_hub import hf_hub_download, try_to_load_from_cache
lazy from transformers import AutoModelForTokenClassification, AutoTokenizer, logging

from theseus.errors import InputError, MissingExtraError
from theseus.extraction.builtin_fingerprints import NER_FINGERPRINT
from theseus.extraction.extractors import Extractor
from theseus.extraction.fingerprints import compute_fingerprint
from theseus.extraction.locality import SEGMENTATIONS, Range

DEFAULT_MODEL = "dslim/distilbert-NER"

_BATCH_TOKENS = 2048
_MAX_WINDOW_TOKENS = 512
_SENTENCES_PER_CHUNK = 2000

Entity = tuple[Range, str, float]
"""`(span, label, score)`."""


class _TaggedWord(NamedTuple):
    start: int
    end: int
    tag: str
    score: float
    margin: int
    """The distance in tokens to the nearer edge of the window that `tag` came from."""


def ner(model: str | Path = DEFAULT_MODEL, *, revision: str | None = None) -> Extractor:
    """Return an extractor for each sentence's entities, labels and scores.

    `model` is a name on the Hugging Face Hub, or a local directory.
    """
    if not (find_spec("transformers") and find_spec("torch")):
        raise MissingExtraError("ner")
    if Path(str(model)).is_dir():
        files = sorted(path for path in Path(model).iterdir() if path.is_file())
        version: object = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    else:
        version = revision = _resolve_revision(str(model), revision)
    return Extractor(
        name="ner",
        function=partial(_extract_entities, str(model), revision, compute_fingerprint(version)),
        fingerprint=compute_fingerprint(NER_FINGERPRINT, version),
        locality=SEGMENTATIONS["sentence"],
        outputs=("entity", "label", "score"),
        batch=True,
        is_locality_derived=True,
        execution_mode="all cores",
    )


def _resolve_revision(model: str, revision: str | None) -> str:
    """Return the commit hash of `model`, preferring a cached one so that results stay reproducible."""
    try:
        config_path = try_to_load_from_cache(model, "config.json", revision=revision)
        if not isinstance(config_path, str):
            config_path = hf_hub_download(model, "config.json", revision=revision)
    # The Hub client raises both its own exceptions and those of its HTTP library.
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise InputError(
            f'the model "{model}" is not a directory, and could not be downloaded: {cause}'
        ) from None
    return Path(config_path).parent.name


@cache
def _load_model(model: str, revision: str | None, _version: str) -> tuple[Any, Any]:
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    logging.disable_progress_bar()
    tokenizer = AutoTokenizer.from_pretrained(model, revision=revision)
    return tokenizer, AutoModelForTokenClassification.from_pretrained(model, revision=revision).eval()


def _extract_entities(
    model: str, revision: str | None, version: str, texts: list[str]
) -> Iterator[list[Entity]]:
    tokenizer, network = _load_model(model, revision, version)
    for chunk in batched(texts, _SENTENCES_PER_CHUNK, strict=False):
        yield from _tag_sentences(tokenizer, network, list(chunk))


def _tag_sentences(tokenizer: Any, network: Any, texts: list[str]) -> Iterator[list[Entity]]:
    max_length = min(tokenizer.model_max_length, _MAX_WINDOW_TOKENS)
    # A sentence longer than `max_length` is split into overlapping windows, so no text is dropped.
    encoded = tokenizer(
        texts, truncation=True, max_length=max_length, stride=max_length // 8, return_overflowing_tokens=True
    )
    words_by_text: list[dict[int, _TaggedWord]] = [{} for _ in texts]
    for window_index, label_ids, scores in _classify_windows(network, encoded["input_ids"]):
        words = words_by_text[encoded["overflow_to_sample_mapping"][window_index]]
        tokens = encoded.encodings[window_index]
        for index, (word_id, (start, end)) in enumerate(zip(tokens.word_ids, tokens.offsets, strict=True)):
            if word_id is None:
                continue
            # A word gets the tag of its first subword, from the window with the most context around it.
            margin = min(index, len(label_ids) - index)
            previous = words.get(word_id)
            word_end = max(end, previous.end) if previous else end
            if previous is None or (-start, margin) > (-previous.start, previous.margin):
                tag = network.config.id2label[label_ids[index]]
                words[word_id] = _TaggedWord(start, word_end, tag=tag, score=scores[index], margin=margin)
            else:
                words[word_id] = previous._replace(end=word_end)
    for words in words_by_text:
        yield _merge_tagged_words([words[word_id][:4] for word_id in sorted(words)])


def _classify_windows(
    network: Any, windows: Sequence[list[int]]
) -> Iterator[tuple[int, list[int], list[float]]]:
    """Yield each window's index, label ids and scores.

    Only windows of equal length are batched: padding is slower, and makes scores depend on the batch.
    """
    indexes_by_length: dict[int, list[int]] = {}
    for index, tokens in enumerate(windows):
        indexes_by_length.setdefault(len(tokens), []).append(index)
    for length, indexes in indexes_by_length.items():
        for batch in batched(indexes, max(1, _BATCH_TOKENS // length), strict=False):
            with torch.inference_mode():
                logits = network(input_ids=torch.tensor([windows[index] for index in batch])).logits
                scores, label_ids = logits.softmax(-1).max(-1)
            yield from zip(batch, label_ids.tolist(), scores.tolist(), strict=True)


def _merge_tagged_words(words: Sequence[tuple[int, int, str, float]]) -> list[Entity]:
    """Merge `words` with BIO, BIOES or bare tags into entities, each scored by its lowest-scoring word."""
    entities: list[Entity] = []
    open_label = None
    for start, end, tag, score in words:
        prefix, label = (tag[0], tag[2:]) if tag[1:2] == "-" else ("I", tag)
        if label == open_label and prefix in "IEL":
            (entity_start, _), _, entity_score = entities.pop()
            start, score = entity_start, min(score, entity_score)
        if tag != "O" and start < end:
            entities.append(((start, end), label, score))
        open_label = label if tag != "O" and start < end and prefix in "BI" else None
    return [(span, label, round(score, 2)) for span, label, score in entities]
