"""Decide what is boilerplate: the model's estimate, restricted by rules that protect content."""

from functools import reduce
from operator import or_

from selectolax.lexbor import LexborNode

from theseus.documents.main_content import markers, phrases
from theseus.documents.main_content.features import FeatureExtractor
from theseus.documents.main_content.model import predict_content_probability
from theseus.documents.main_content.outline import Element, Outline

_MIN_ARTICLE_LENGTH = 1000
"""The length of prose below which a page is unlike those that the model was trained on."""
_MIN_FINE_PRINT_LENGTH = 400
_REGION_NAMES = {
    markers.CONSENT: "consent dialog",
    markers.FOOTER_LANDMARK | markers.FOOTER: "footer",
    markers.NAV_LANDMARK | markers.MENU: "navigation",
    markers.PROMOTION: "promotion",
    markers.RELATED: "related links",
    markers.DIALOG_LANDMARK | markers.POPUP: "dialog",
    markers.ASIDE_LANDMARK | markers.SIDEBAR: "sidebar",
    markers.HEADER_LANDMARK | markers.HEADER: "header",
    markers.SHARING: "sharing links",
    markers.BYLINE: "byline",
}
_NAVIGATION = markers.NAV_LANDMARK | markers.MENU
_FOOTER = markers.FOOTER_LANDMARK | markers.FOOTER
_HEADER = markers.HEADER_LANDMARK | markers.HEADER
_SIDEBAR = markers.ASIDE_LANDMARK | markers.SIDEBAR
_DIALOG = markers.DIALOG_LANDMARK | markers.POPUP


def _is_fine_print(block: Element) -> bool:
    """Return whether `block` is a long paragraph, which in a footer states legal terms or disclosures."""
    is_visible = not block.markers & (markers.HIDDEN | markers.CONSENT | markers.FORM | _DIALOG)
    return is_visible and sum(map(len, block.texts)) - block.own_link_length >= _MIN_FINE_PRINT_LENGTH


class MainContent:
    """The main content of the page whose `body` element is given. Create one for each parsed page.

    Methods take an element or a text node, and judge the nearest block element.
    """

    def __init__(self, body: LexborNode) -> None:
        self._outline = outline = Outline(body)
        self._feature_extractor = FeatureExtractor(outline)
        self._probabilities: dict[Element, float] = {}
        self._inner_markers: dict[Element, int] = {}
        self._unmarked_length = sum(
            len(text)
            for block in outline.blocks
            if not block.markers & markers.BOILERPLATE_MARKERS
            for text in block.texts
        )
        self.prose_length = outline.root.content_length
        self.is_prose = self.prose_length >= max(_MIN_ARTICLE_LENGTH, self._unmarked_length // 2)
        """Whether the page is mostly paragraphs, unlike a listing, a product or a status page."""
        following_blocks = (block for block in outline.blocks if block.index > outline.core.last_index)
        self._footer = next((block for block in following_blocks if block.markers & _FOOTER), None)
        self._body_range = self._find_body_range()

    def estimate_content_probability(self, node: LexborNode) -> float:
        """Return the probability that `node` is main content; for a container, the mean over its text."""
        element = self._outline.find_element(node)
        if not node.is_element_node or element.block_count <= 1:
            return self._estimate_probability(element.block)
        blocks = self._outline.list_descendants(element)
        lengths = {block: sum(map(len, block.texts)) for block in blocks if block.texts}
        weighted_sum = sum(self._estimate_probability(block) * length for block, length in lengths.items())
        return weighted_sum / sum(lengths.values())

    def is_boilerplate(self, node: LexborNode) -> bool:
        """Return whether `node` is almost certainly outside the main content, and is not a notice."""
        return self.find_boilerplate_region(node) is not None

    def find_boilerplate_region(self, node: LexborNode) -> str | None:
        """Return the name of the boilerplate that holds `node`, such as "footer", or None for content."""
        block = self._outline.find_element(node).block
        evidence = self._get_evidence(block)
        if not self._is_outside_content(block, evidence):
            return None
        if self._is_notice(block) or self._is_possible_notice(block) or self._is_offer(block):
            return None
        if evidence & _FOOTER and _is_fine_print(block):
            return None
        if name := next((name for mask, name in _REGION_NAMES.items() if evidence & mask), None):
            return name
        return "header" if block.index < self._outline.core.index else "footer"

    def is_peripheral(self, node: LexborNode) -> bool:
        """Return whether markup or position puts `node` outside the main content, if not with certainty."""
        block = self._outline.find_element(node).block
        if block.contains(self._outline.core):
            return False
        if self._get_evidence(block):
            return self._estimate_probability(block) < 0.5
        return self.is_prose and block.index not in self._body_range and self._predict(block) < 0.5

    def is_essential(self, node: LexborNode) -> bool:
        """Return whether `node` is a notice, a price, a stock status, or structured content."""
        block = self._outline.find_element(node).block
        if self._is_notice(block) or self._is_offer(block):
            return True
        is_structured = block.markers & (markers.HEADING | markers.TABLE | markers.LIST_ITEM | markers.CODE)
        return bool(is_structured) and not self.is_peripheral(node)

    def _find_body_range(self) -> range:
        """Return the indexes of the elements that belong with the title and the core of prose."""
        outline = self._outline
        container, title = outline.core, outline.title
        if container.block_count == 1 and container.parent:
            container = container.parent
        if not self.is_prose:
            container = outline.main or outline.root
        elif outline.main and outline.main.contains(container):
            container = outline.main
        start = container.index
        if title and not container.contains(title) and not title.markers & (_NAVIGATION | _FOOTER | _DIALOG):
            start = min(start, title.index)
        while container.parent and container.parent.index >= start:
            container = container.parent
        # What follows the prose is often the point of the page, such as a list of downloads.
        if container is outline.main:
            return range(start, container.last_index + 1)
        end = self._footer.index if self._footer else outline.root.last_index + 1
        return range(start, max(end, container.last_index + 1))

    def _get_evidence(self, block: Element) -> int:
        """Return the markers of `block` that count as evidence of boilerplate at its position."""
        evidence = block.markers & markers.BOILERPLATE_MARKERS
        # The replies in a thread are content; the form for writing one is not.
        if not block.markers & markers.FORM:
            evidence &= ~markers.COMMENTS
        if not evidence or self._is_outside_main_landmark(block):
            return evidence
        region = self._find_region(block)
        if self._is_annotation(region) if evidence & markers.LANDMARKS else self._is_content_section(region):
            return 0
        if self._is_near_title(block) or block.markers & markers.MAIN_LANDMARK:
            evidence &= ~_HEADER
        if not self.is_prose:
            # In a listing these names describe the parts of an item, or the list itself.
            evidence &= ~markers.BYLINE
            if block.markers & (markers.LIST_ITEM | markers.CARD) and not evidence & markers.LANDMARKS:
                evidence &= ~self._find_item_markers(block)
            if not evidence & markers.NAV_LANDMARK and self._is_dominant_list(region):
                return 0
        elif evidence == markers.BYLINE and any(map(str.isdigit, "".join(block.texts)[:80])):
            return 0  # The date of a revision.
        return evidence

    def _find_item_markers(self, block: Element) -> int:
        """Return the markers that `block` has only from inside its outermost list item or card."""
        element = block
        while element.parent and element.parent.markers & (markers.LIST_ITEM | markers.CARD):
            element = element.parent
        return block.markers & ~(element.parent or element).markers

    def _find_region(self, block: Element) -> Element:
        """Return the outermost element around `block` that is marked as boilerplate."""
        region = block
        while region.parent and region.parent.markers & markers.BOILERPLATE_MARKERS:
            region = region.parent
        return region

    def _is_annotation(self, region: Element) -> bool:
        """Return whether `region` is a note or a footnote of the content, in an `aside` or a `footer`."""
        outline = self._outline
        is_in_core = outline.core is not outline.root and outline.core.contains(region)
        if not (is_in_core or region.markers & (markers.MAIN_LANDMARK | markers.ARTICLE)):
            return False
        other_markers = markers.BOILERPLATE_MARKERS & ~(markers.ASIDE_LANDMARK | markers.FOOTER_LANDMARK)
        if region.markers & other_markers or region.link_length * 4 > region.length or region.block_count > 5:
            return False
        text = " ".join(text for element in outline.list_descendants(region) for text in element.texts)
        return not phrases.mentions_site_function(text)

    def _is_content_section(self, region: Element) -> bool:
        """Return whether `region` is a section that is named after its topic, such as "cookies" or "ads"."""
        widget_markers = _HEADER | _FOOTER | _DIALOG | _NAVIGATION | markers.SIDEBAR | markers.HIDDEN
        if region.markers & (widget_markers | markers.BYLINE | markers.COMMENTS | markers.NOTICE):
            return False
        if region.index not in self._body_range:
            return False
        if region not in self._inner_markers:
            descendants = self._outline.list_descendants(region)
            self._inner_markers[region] = reduce(or_, (element.own_markers for element in descendants))
        inner_markers = self._inner_markers[region]
        if inner_markers & markers.TABLE:
            return True
        has_body = region.prose_length >= max(
            region.length // 2, 60 if inner_markers & markers.HEADING else 200
        )
        return has_body and not inner_markers & (markers.FORM | markers.CONTROL)

    def _is_dominant_list(self, region: Element) -> bool:
        """Return whether `region` is the bulk of what the page has under its title."""
        title = self._outline.title
        if region.markers & (_FOOTER | _HEADER | _DIALOG | markers.CONSENT):
            return False
        if title and region.last_index < title.index:
            return False
        return region.block_count >= 3 and region.length > 2 * self._unmarked_length

    def _is_outside_main_landmark(self, block: Element) -> bool:
        return self._outline.main is not None and not block.markers & markers.MAIN_LANDMARK

    def _is_near_title(self, block: Element) -> bool:
        title = self._outline.title
        return title is not None and block.index >= title.index and block.index in self._body_range

    def _is_outside_content(self, block: Element, evidence: int) -> bool:
        if block is self._outline.title:
            return False
        if block.contains(self._outline.core):
            # The loose text of a container may be anywhere in it. Only links that open the page are menus.
            is_opening_link = block.own_link_length == block.text_end > 0
            return (
                self.is_prose and is_opening_link and block.text_end < min(100, self._outline.core.start + 1)
            )
        if not evidence:
            return self.is_prose and self._is_unmarked_boilerplate(block)
        if self.prose_length < _MIN_ARTICLE_LENGTH and self._outline.root.length < 3 * _MIN_ARTICLE_LENGTH:
            return True
        is_site_wide = evidence & (markers.NAV_LANDMARK | markers.CONSENT | _FOOTER)
        if self._is_outside_main_landmark(block) or (is_site_wide and not self._outline.core.contains(block)):
            is_certain = is_site_wide and not block.markers & markers.MAIN_LANDMARK
            return self._predict(block) < (0.9 if is_certain else 0.6)
        return self._predict(block) < (0.3 if self.is_prose or is_site_wide else 0.1)

    def _is_unmarked_boilerplate(self, block: Element) -> bool:
        """Judge a block of a prose page that no marker describes.

        Between the title and the footer the model's estimate is not enough, since a date, a status or a
        list of downloads looks like boilerplate too.
        """
        outline, text = self._outline, " ".join(block.texts)
        is_leaf = block.block_count <= 1
        if (
            is_leaf
            and len(text) < 200
            and phrases.mentions_site_function(text)
            and self._predict(block) < 0.3
        ):
            return True
        if block.index not in self._body_range and self._is_among_links(block):
            return self._predict(block) < 0.15
        if block.markers & markers.TABLE or any(map(str.isdigit, text)):
            return False
        if block.own_link_length:
            is_above_title = outline.title is not None and block.last_index < outline.title.index
            return is_above_title and self._predict(block) < 0.1
        is_after_prose = block.index > outline.core.last_index
        return is_after_prose and bool(block.markers & markers.HEADING) and self._predict(block) < 0.1

    def _is_among_links(self, block: Element) -> bool:
        """Return whether `block` is hidden, follows the footer, or is in a branch that resembles a menu."""
        if block.markers & markers.HIDDEN or (self._footer and block.index > self._footer.index):
            return True
        branch = self._outline.find_branch(block)
        return not branch.length or (branch.block_count >= 3 and branch.link_length * 4 >= branch.length)

    def _is_notice(self, block: Element) -> bool:
        """Return whether the markup or the wording of `block` announces something to every visitor."""
        text = " ".join(block.texts)
        if block.markers & (markers.CONSENT | markers.RELATED | markers.CONTROL) or "©" in text:
            return False
        is_link = block.own_link_length >= 0.8 * len(text)
        if is_link and block.markers & (markers.LIST_ITEM | _SIDEBAR) and not block.markers & markers.NOTICE:
            return False
        if len(text) < 400 and phrases.mentions_disruption(text):
            return True
        return bool(
            block.markers & markers.NOTICE
            and not block.markers & (markers.HIDDEN | markers.PROMOTION | markers.FORM)
            and len(text) >= (25 if is_link else 1)
            and not phrases.mentions_promotion(text)
        )

    def _is_possible_notice(self, block: Element) -> bool:
        """Return whether `block` is a visible sentence above the content that advertises nothing."""
        excluded_markers = markers.CONSENT | markers.PROMOTION | markers.RELATED | markers.BYLINE
        excluded_markers |= (
            markers.HIDDEN | markers.CONTROL | markers.LIST_ITEM | markers.CARD | _SIDEBAR | _FOOTER | _DIALOG
        )
        outline = self._outline
        content_start = outline.main or outline.title or outline.core
        is_above = block.index < content_start.index or (block.markers & _HEADER and block.start < 300)
        if block.markers & excluded_markers or not is_above:
            return False
        text = " ".join(block.texts)
        minimum_length = 40 if block.markers & _NAVIGATION else 20
        label_length = block.own_link_length + sum(
            element.length
            for element in outline.list_descendants(block)
            if element.block is block and element.own_markers & (markers.CONTROL | markers.HIDDEN)
        )
        is_sentence = len(text.encode()) - 1.5 * label_length >= minimum_length
        return is_sentence and not phrases.mentions_promotion(text)

    def _is_offer(self, block: Element) -> bool:
        """Return whether `block` may be the price or the stock status of what the page presents."""
        excluded_markers = markers.CONSENT | markers.PROMOTION | markers.RELATED | markers.NAV_LANDMARK
        if block.markers & (excluded_markers | markers.FOOTER_LANDMARK):
            return False
        if block.index not in self._body_range and not block.markers & _SIDEBAR:
            return False
        text = " ".join(block.texts)
        if len(text) > 80 or block.own_link_length * 2 > len(text):
            return False
        return bool(block.markers & markers.OFFER) or phrases.mentions_price_or_availability(text)

    def _estimate_probability(self, block: Element) -> float:
        if self._outline.root.length < 3 * _MIN_ARTICLE_LENGTH and self.prose_length < _MIN_ARTICLE_LENGTH:
            return 0.0 if self._get_evidence(block) else 1.0
        return self._predict(block)

    def _predict(self, block: Element) -> float:
        if block not in self._probabilities:
            features = self._feature_extractor.extract_features(block)
            self._probabilities[block] = predict_content_probability(features)
        return self._probabilities[block]
