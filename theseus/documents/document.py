"""A response body whose encoding, format and parse tree are computed on first use."""

import codecs
import re
import threading
from typing import cast

from w3lib.encoding import html_encoding, read_bom, to_unicode

from theseus.documents.html import HtmlTree
from theseus.documents.json import XSSI_PREFIX, JsonTree, parse_json
from theseus.documents.limits import DocumentError
from theseus.documents.settings import Format
from theseus.documents.text import make_word_set
from theseus.documents.tree import DocumentTree
from theseus.documents.visible_text import BLOCK_TAGS, INVISIBLE_TAGS
lazy from theseus.documents.csv import CsvTree
lazy from theseus.documents.feed_repair import parse_feed
lazy from theseus.documents.plain_text import PlainTextTree, extract_pdf_text
lazy from theseus.documents.xml import XmlTree

EXTRACTED_TEXT_CONTENT_TYPE = "text/x-theseus-watched; charset=utf-8"
"""Content type of a stored version that holds text extracted by another monitor instead of a page."""

_PROLOGUE = rb"(?:\s+|<\?.*?>|<!--.*?-->|<!DOCTYPE[^[>]*(?:\[.*?]\s*)?>)*+"
_ROOT_TAG = re.compile(_PROLOGUE + rb"<(?:[\w.-]+:)?([\w.-]+)", re.S | re.I)
_JSON_START = re.compile(
    rb'\s*(?:(?:%s)\s*[\[{]|(?:\[\s*)*(?:\{\s*["}]|\[\s*["\]]|\[\s*-?[\d.]+\s*(?:,|]\s*\Z)))' % XSSI_PREFIX
)
_CLOSING_TAG = re.compile(rb"</html\s*>", re.I)
_HTML_TAGS = (
    BLOCK_TAGS
    | INVISIBLE_TAGS
    | make_word_set("a b button em font frameset i img label meta select span strong td")
)
_FEED_ROOTS = frozenset({b"rss", b"feed", b"rdf"})
_FEED_START_TAG = re.compile(rb"<(?:rss\s+(?:version|xmlns)|(?:feed|rdf:RDF)\s+xml)")
_FEED_END_TAG = re.compile(rb"</(?:rdf:)?(rss|feed|RDF)>\s*\Z")
_BINARY_SIGNATURES = (
    b"PK\x03\x04",
    b"\x1f\x8b",
    b"\x89PNG",
    b"\xff\xd8\xff",
    b"GIF8",
    b"\xd0\xcf\x11\xe0",
    b"RIFF",
)


class Document:
    """A response body with its content type and URL.

    `encoding` overrides the declared or detected encoding; a byte order mark overrides both. Wrappers on
    several threads may share a document: they hold `lock` while they use its trees.
    """

    def __init__(
        self,
        body: bytes,
        content_type: str | None = "",
        url: str = "",
        encoding: str | None = None,
        next_url: str | None = None,
    ) -> None:
        self.body = body
        self.content_type = content_type or ""
        self.url = url
        self.next_url = next_url
        """The target of `rel="next"` in the response's Link header."""
        self.lock = threading.RLock()
        self._encoding_override = encoding
        self._decoded: tuple[str, bytes] | None = None
        self._format: Format | None = None
        self._trees: dict[Format, DocumentTree] = {}

    def __reduce__(self) -> tuple[type[Document], tuple[bytes, str, str, str | None, str | None]]:
        return Document, (self.body, self.content_type, self.url, self._encoding_override, self.next_url)

    def with_encoding(self, encoding: str | None) -> Document:
        """Return a document with the same body and `encoding` as its override, or `self` if it is None."""
        return (
            self
            if encoding in (None, self._encoding_override)
            else Document(self.body, self.content_type, self.url, encoding, self.next_url)
        )

    @property
    def encoding(self) -> str:
        return self._decode_body()[0]

    @property
    def utf8(self) -> bytes:
        """The body as UTF-8. It may contain invalid bytes, which the parsers replace."""
        return self._decode_body()[1]

    @property
    def text(self) -> str:
        """The decoded body, including markup."""
        return self.utf8.decode(errors="replace")

    @property
    def format(self) -> Format:
        """The detected format. The first bytes take precedence over `content_type`, which is often wrong."""
        if self._format is None:
            self._format = self._detect_format()
        return self._format

    @property
    def is_feed(self) -> bool:
        if self.format == "json":
            return self._is_json_feed()
        root = self._find_root_tag() if self.format == "xml" else b""
        if root == b"rdf":
            return b"purl.org/rss" in self.utf8 or b"netscape.com/rdf" in self.utf8
        return root in _FEED_ROOTS

    def has_end_marker(self, format: Format) -> bool:
        """Return whether HTML has its closing tag, or CSV or text ends with a line break.

        Always true for the other formats, in which truncation causes a parse error.
        """
        if format == "html":
            return bool(_CLOSING_TAG.search(self.utf8[-256:]) or _CLOSING_TAG.search(self.utf8))
        return format not in ("csv", "text") or self.utf8.endswith((b"\n", b"\r"))

    def get_tree(self, format: Format) -> DocumentTree:
        """Return the cached parse tree for `format`. Raises DocumentError if parsing fails."""
        with self.lock:
            if format not in self._trees:
                self._trees[format] = self._parse_tree(format)
            return self._trees[format]

    @property
    def html(self) -> HtmlTree:
        return cast(HtmlTree, self.get_tree("html"))

    @property
    def xml(self) -> XmlTree:
        return cast("XmlTree", self.get_tree("xml"))

    def _decode_body(self) -> tuple[str, bytes]:
        if self._decoded is None:
            bom_encoding, bom = read_bom(self.body)
            body = self.body[len(bom) :] if bom else self.body
            encoding = bom_encoding or self._encoding_override or self._detect_encoding()
            is_utf8 = codecs.lookup(encoding).name == "utf-8"
            self._decoded = encoding, body if is_utf8 else to_unicode(body, encoding).encode()
        return self._decoded

    def _detect_encoding(self) -> str:
        # For JSON that is valid UTF-8, ignore the header and any <meta> tag inside its strings.
        if _JSON_START.match(self.body, 0, 256) and self.body.decode(errors="ignore").encode() == self.body:
            return "utf-8"
        # The detector (frostwork 0.2.2) panics on a body that is truncated just after "<meta".
        body = self.body + b">" if self.body[-5:].lower() == b"<meta" else self.body
        return html_encoding(self.content_type, body, url=self.url or None)

    def _is_json_feed(self) -> bool:
        is_declared = "feed+json" in self.content_type.lower()
        if not is_declared and b"jsonfeed.org" not in self.utf8:
            return False
        root = self.get_tree("json").root
        return (
            isinstance(root, dict)
            and isinstance(root.get("items"), list)
            and (is_declared or "jsonfeed.org" in str(root.get("version")))
        )

    def _find_root_tag(self) -> bytes:
        match = _ROOT_TAG.match(self.utf8, 0, 1 << 16)
        root_tag = match[1].lower() if match else b""
        # A server-side script may print warnings before a feed.
        if root_tag not in _FEED_ROOTS and (end_tag := _FEED_END_TAG.search(self.utf8[-64:])):
            has_own_root = root_tag == b"html" or self.utf8[:64].lstrip().startswith(b"<?xml")
            if not has_own_root and _FEED_START_TAG.search(self.utf8, 0, 1 << 16):
                return end_tag[1].lower()
        return root_tag

    def _detect_format(self) -> Format:
        if self.content_type == EXTRACTED_TEXT_CONTENT_TYPE:
            return "text"
        if self.body[:64].lstrip().startswith(b"%PDF-"):
            return "pdf"
        if self.body.startswith(_BINARY_SIGNATURES):
            raise DocumentError(
                f"the page is an image, an archive or a spreadsheet (it starts with {self.body[:4]!r}), "
                "which cannot be read as text."
            )
        media_type = self.content_type.partition(";")[0].strip().lower()
        if root_tag := self._find_root_tag():
            has_xml_declaration = self.utf8[:64].lstrip().startswith(b"<?xml")
            if root_tag == b"html" or (
                root_tag in (b"div", b"p", b"table", b"body", b"head") and "html" in media_type
            ):
                return "html"
            if (
                has_xml_declaration
                or root_tag in _FEED_ROOTS
                or (media_type.endswith("xml") and "html" not in media_type)
            ):
                return "xml"
            # Without a declaration, XML is recognised by a closed root element that is not an HTML tag.
            if self.utf8[-256:].rstrip().lower().endswith(b"</%s>" % root_tag) and not _is_html_tag(root_tag):
                return "xml"
            if media_type != "text/markdown":
                return "html"
        if _JSON_START.match(self.utf8, 0, 4096) or "json" in media_type:
            return "json"
        path = self.url.partition("?")[0].lower()
        if "csv" in media_type or "separated-values" in media_type or path.endswith((".csv", ".tsv")):
            return "csv"
        return "html" if "html" in media_type else "text"

    def _parse_tree(self, format: Format) -> DocumentTree:
        if format == "html":
            tree = HtmlTree(self.utf8, self.url)
            tree.encoding = self.encoding
            return tree
        if format == "json":
            return JsonTree(parse_json(self.utf8), self.url)
        if format == "xml":
            return parse_feed(self.utf8, self.url) if self.is_feed else XmlTree(self.utf8, self.url)
        if format == "csv":
            return CsvTree(self.text, self.url)
        if format == "pdf":
            return PlainTextTree(extract_pdf_text(self.body), self.url, "a PDF")
        return PlainTextTree(self.text, self.url, "plain text")


def _is_html_tag(name: bytes) -> bool:
    """Return whether `name` is a common HTML tag or a custom element, whose name contains a dash."""
    return name.decode() in _HTML_TAGS or b"-" in name
