"""Measure a page in one traversal: how much text, link text and prose each element holds."""

from selectolax.lexbor import LexborNode

from theseus.documents.main_content import markers
from theseus.documents.text import make_word_set

MIN_PROSE_LENGTH = 60
"""The number of characters outside links from which the text of a block counts as prose."""
_BLOCK_TAGS = make_word_set(
    "address article aside blockquote caption center dd details dialog div dl dt fieldset figcaption "
    "figure footer form h1 h2 h3 h4 h5 h6 header hgroup legend li main menu nav ol p pre section summary "
    "table tbody tfoot thead tr ul"
)
_INLINE_TAGS = make_word_set("a abbr b code em i mark option small span strong sub sup td th time u")
_SKIPPED_TAGS = make_word_set("-comment iframe noembed noframes noscript script style svg template title")
_PERIPHERAL_MARKERS = markers.BOILERPLATE_MARKERS & ~(markers.HEADER | markers.BYLINE)


class Element:
    """The measurements of one element. Lengths and offsets count characters of visible text."""

    __slots__ = (
        *("block", "block_count", "depth", "end", "is_in_link", "link_length", "markers", "own_link_length"),
        *("own_markers", "parent", "prose_before", "prose_length", "start", "tag", "texts"),
        *("content_before", "content_length", "index", "last_index", "text_end"),
    )

    def __init__(self, tag: str, parent: Element | None, index: int, start: int, own_markers: int) -> None:
        self.tag = tag
        self.index = self.last_index = index
        """The indexes in document order of this element and of its last descendant."""
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.block: Element = self if parent is None or tag in _BLOCK_TAGS else parent.block
        """The nearest block element, which may be this one."""
        self.is_in_link: bool = tag == "a" or (parent is not None and parent.is_in_link)
        self.start = self.end = start
        self.text_end = start
        """The offset after the last of `texts`."""
        self.own_markers = own_markers
        self.markers = 0
        """The credible markers of this element and of its ancestors."""
        self.texts: list[str] = []
        """The texts whose nearest block element is this one."""
        self.own_link_length = self.link_length = self.prose_length = self.block_count = 0
        self.prose_before = self.content_before = 0
        self.content_length = 0
        """The length of the prose that no marker places outside the main content."""

    @property
    def length(self) -> int:
        return self.end - self.start

    def contains(self, other: Element) -> bool:
        return self.index <= other.index <= self.last_index


class Outline:
    """The elements under `body` in document order, with the page's title and its core of prose."""

    def __init__(self, body: LexborNode) -> None:
        self.root = Element("body", None, 0, 0, 0)
        self._elements_by_id = {body.mem_id: self.root}
        self._measure_text(body)
        self.elements = list(self._elements_by_id.values())
        self.blocks = [element for element in self.elements if element.texts]
        landmarks = (element for element in self.elements if element.own_markers & markers.MAIN_LANDMARK)
        self.main = next((element for element in landmarks if element.length), None)
        self._measure_prose()
        self._inherit_markers()
        self._measure_content()
        headings = [element for element in self.elements if element.tag == "h1" and element.length]
        self.title = min(headings, key=lambda h: (h.markers & _PERIPHERAL_MARKERS).bit_count(), default=None)
        self.core = self.find_container(0.7)
        """The deepest element that holds most of the content's prose."""

    def find_element(self, node: LexborNode) -> Element:
        """Return the measured element that is `node` or its nearest ancestor."""
        ancestor: LexborNode | None = node
        while ancestor is not None:
            if element := self._elements_by_id.get(ancestor.mem_id):
                return element
            ancestor = ancestor.parent
        return self.root

    def list_descendants(self, element: Element) -> list[Element]:
        """Return `element` and its descendants."""
        return self.elements[element.index : element.last_index + 1]

    def find_branch(self, element: Element) -> Element:
        """Return the outermost element around `element` that does not contain the core."""
        while element.parent and not element.parent.contains(self.core):
            element = element.parent
        return element

    def find_container(self, share: float) -> Element:
        """Return the deepest element with more than `share` (at least 0.5) of the content's prose."""
        minimum = share * self.root.content_length
        return next((e for e in reversed(self.elements) if e.content_length > minimum), self.root)

    def _measure_text(self, body: LexborNode) -> None:
        """Iterative, because pages nest deeply."""
        stack: list[LexborNode] = []
        element, node, index, offset = self.root, body.first_child, 0, 0
        while True:
            while node is not None:
                tag, text, is_link = node.tag or "", None, False
                if tag == "-text":
                    text = node.text_content
                elif tag not in _SKIPPED_TAGS and (child := node.first_child) is not None:
                    # Most elements are inline ones around a single text, and need no measurements.
                    if (
                        tag in _INLINE_TAGS
                        and child.next is None
                        and (text := child.text_content) is not None
                    ):
                        is_link = tag == "a"
                    else:
                        index += 1
                        element = Element(tag, element, index, offset, markers.read_markers(node, tag))
                        self._elements_by_id[node.mem_id] = element
                        stack.append(node)
                        node = child
                        continue
                if text and (text := text.strip()):
                    text = " ".join(text.split()) if "  " in text or "\n" in text else text
                    # A CJK character says more than a Latin one, and its size in bytes reflects that.
                    length = len(text) if text.isascii() else (len(text) + len(text.encode())) // 2
                    offset += length
                    element.block.texts.append(text)
                    element.block.text_end = offset
                    if is_link or element.is_in_link:
                        element.block.own_link_length += length
                    else:
                        element.block.prose_length += length
                node = node.next
            element.last_index, element.end = index, offset
            if element.parent is None:
                return
            element, node = element.parent, stack.pop().next

    def _measure_prose(self) -> None:
        prose_offset = 0
        for element in self.elements:
            element.prose_before = prose_offset
            if element.texts:
                element.block_count = 1
                element.link_length = element.own_link_length
                if element.prose_length < MIN_PROSE_LENGTH:
                    element.prose_length = 0
                element.content_length = element.prose_length
                prose_offset += element.prose_length
        for element in reversed(self.elements):
            if element.block_count and (parent := element.parent):
                parent.block_count += element.block_count
                parent.link_length += element.link_length
                parent.prose_length += element.prose_length

    def _inherit_markers(self) -> None:
        for element in self.elements:
            if (parent := element.parent) is None:
                continue
            own_markers = element.own_markers
            if own_markers & markers.BOILERPLATE_MARKERS:
                own_markers &= ~self._find_misleading_markers(element, parent)
            # On a large element these names describe something else, as "status-publish" does.
            if own_markers & markers.OFFER and element.length > 300:
                own_markers &= ~markers.OFFER
            if own_markers & markers.NOTICE and element.length > 1000:
                own_markers &= ~markers.NOTICE
            element.markers = parent.markers | own_markers

    def _find_misleading_markers(self, element: Element, parent: Element) -> int:
        """Return the markers that `element` may carry without being boilerplate, as "sidebar-layout" does."""
        root = self.root
        if self.main and element.contains(self.main):
            return markers.BOILERPLATE_MARKERS
        misleading_markers = 0
        if parent.markers & (markers.ARTICLE | markers.TABLE):
            misleading_markers = markers.HEADER_LANDMARK | markers.FOOTER_LANDMARK
            misleading_markers |= markers.HEADER | markers.FOOTER
        if self.main and self.main.contains(element):
            if element.length > 0.7 * self.main.length and not element.own_markers & markers.LANDMARKS:
                return markers.BOILERPLATE_MARKERS
        elif self.main and element.own_markers & (markers.LANDMARKS | markers.CONSENT | markers.FOOTER):
            # A long consent dialog or footer may outweigh a short page that declares its main content.
            return misleading_markers
        if element.prose_length * 2 > root.prose_length:
            is_landmark = element.own_markers & markers.LANDMARKS
            if element.length * 2 > root.length or (not is_landmark and element.prose_length > 600):
                return markers.BOILERPLATE_MARKERS
        if element.length > 0.8 * root.length and root.prose_length - element.prose_length < 300:
            return markers.BOILERPLATE_MARKERS
        return misleading_markers

    def _measure_content(self) -> None:
        content_offset = 0
        for element in self.elements:
            element.content_before = content_offset
            if element.markers & _PERIPHERAL_MARKERS:
                element.content_length = 0
            content_offset += element.content_length
        for element in reversed(self.elements):
            if element.content_length and (parent := element.parent):
                parent.content_length += element.content_length
