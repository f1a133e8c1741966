"""The numeric features of a block. None depends on the words of a natural language."""

import re
from bisect import bisect_left
from collections import Counter
from operator import attrgetter

from theseus.documents.main_content import markers
from theseus.documents.main_content.outline import Element, Outline

_SENTENCE_END = re.compile(r"[.!?:;。！？।؟][\"”»)]?$")
_PUNCTUATION = re.compile(r"[.,;、。，،।]")
_TAG_CODES = {"h1": 1, "h2": 2, "h3": 3, "h4": 4, "h5": 4, "h6": 4, "p": 5, "li": 6, "tr": 7, "div": 8}


class FeatureExtractor:
    """Computes the features of the blocks of `outline`. The model must be retrained if they change."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._containers = (outline.find_container(0.5), outline.core, outline.find_container(0.9))
        self._text_counts = Counter(block.texts[0] for block in outline.blocks)

    def extract_features(self, block: Element) -> list[float]:
        return [
            *(block.markers >> bit & 1 for bit in range(markers.MARKER_COUNT)),
            *self._describe_text(block),
            *self._describe_position(block),
            *self._describe_ancestors(block),
            *self._describe_neighbors(block),
        ]

    def _describe_text(self, block: Element) -> list[float]:
        text = " ".join(block.texts)
        return [
            len(text),
            block.own_link_length / (len(text) + 1),
            _TAG_CODES.get(block.tag, 0),
            bool(_SENTENCE_END.search(text[-2:])),
            len(_PUNCTUATION.findall(text[:400])),
            "©" in text,
            self._text_counts[block.texts[0]] if block.texts else 0,
            (block.markers & markers.BOILERPLATE_MARKERS).bit_count(),
        ]

    def _describe_position(self, block: Element) -> list[float]:
        outline, root = self._outline, self._outline.root
        features = [
            outline.main is not None,
            root.content_length / (root.length + 1),
            block.start / (root.length + 1),
            root.length - block.end,
            block.prose_before / (root.prose_length + 1),
            block.content_before / (root.content_length + 1),
            root.content_length - block.content_before,
            block.start - outline.title.start if outline.title else 1e6,
            block.depth - outline.core.depth,
        ]
        for container in self._containers:
            features += (
                container.contains(block),
                block.start - container.start,
                block.start - container.end,
            )
        return features

    def _describe_ancestors(self, block: Element) -> list[float]:
        """Describe the parent, the first ancestors of two sizes, and the branch that leaves the core."""
        root = self._outline.root
        ancestors = [block.parent or block]
        for minimum_length in (block.length + 150, block.length + 1000):
            ancestor = ancestors[-1]
            while ancestor.length < minimum_length and ancestor.parent:
                ancestor = ancestor.parent
            ancestors.append(ancestor)
        branch = self._outline.find_branch(block)
        features: list[float] = [block.depth - branch.depth]
        for ancestor in (*ancestors, branch):
            features += (
                ancestor.length / (root.length + 1),
                ancestor.link_length / (ancestor.length + 1),
                ancestor.prose_length / (ancestor.length + 1),
                ancestor.content_length / (root.content_length + 1),
                ancestor.length / (ancestor.block_count + 1),
            )
        return features

    def _describe_neighbors(self, block: Element) -> list[float]:
        blocks = self._outline.blocks
        index = bisect_left(blocks, block.index, key=attrgetter("index"))
        features: list[float] = []
        for count in (1, 4):
            for neighbors in (blocks[max(0, index - count) : index], blocks[index + 1 : index + 1 + count]):
                length = sum(len(text) for neighbor in neighbors for text in neighbor.texts)
                features += (length, sum(neighbor.own_link_length for neighbor in neighbors) / (length + 1))
        return features
