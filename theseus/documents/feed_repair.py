"""Repair the errors in XML feeds that feed readers tolerate. A truncated feed stays malformed."""

import re

from lxml import etree

from theseus.documents.limits import DocumentError
from theseus.documents.xml import XmlTree

_CDATA = rb"<!\[CDATA\[.*?(?:]]>|\Z)"
_ROOT_START = re.compile(rb"<!--.*?(?:-->|\Z)|<((?:[\w.-]+:)?(?:rss|feed|rdf))(?=[\s>])", re.S | re.I)
_PREFIX = re.compile(rb"[<\s]([A-Za-z_][\w.-]*+):(?=[A-Za-z_])")
# The content stops at the next start tag of the same name, which keeps the search linear.
_TEXT_ELEMENT = re.compile(
    rb"%s|(?P<start><(?P<name>title|description|summary|content|content:encoded)(?:\s[^<>]*+)?(?<!/)>)"
    rb"(?P<content>(?:[^<]++|%s|<(?!/?(?P=name)[\s>]|/(?:item|entry)>))*+)(?=</(?P=name)\s*>)"
    % (_CDATA, _CDATA),
    re.S,
)


def parse_feed(xml: bytes, url: str) -> XmlTree:
    """Parse the feed `xml`, repairing it if it is malformed. Raises DocumentError if nothing is recovered."""
    try:
        tree = XmlTree(xml, url)
    except DocumentError:
        return XmlTree(_repair_feed(xml), url)
    return XmlTree(_repair_feed(xml), url) if tree.parse_error else tree


def _repair_feed(xml: bytes) -> bytes:
    """Drop what surrounds the root element, declare missing prefixes and escape HTML that is not XML."""
    root = next((match for match in _ROOT_START.finditer(xml) if match[1]), None)
    if root is None:
        return xml
    end_tags = list(re.finditer(rb"</%s\s*>" % re.escape(root[1]), xml))
    remainder = xml[root.end() : end_tags[-1].end() if end_tags else len(xml)]
    root_prefixes = re.findall(rb"xmlns:([\w.-]+)", remainder.partition(b">")[0])
    prefixes = set(_PREFIX.findall(root[0] + remainder)) - {b"xml", b"xmlns", *root_prefixes}
    declarations = b"".join(b' xmlns:%s="urn:undeclared:%s"' % (name, name) for name in sorted(prefixes))
    return root[0] + declarations + _TEXT_ELEMENT.sub(_escape_content, remainder)


def _escape_content(match: re.Match[bytes]) -> bytes:
    content = match["content"]
    if not content or b"<" not in content or b"<![CDATA[" in content:
        return match[0]
    try:
        etree.fromstring(b"<content>%s</content>" % content.replace(b"&", b"&amp;"))
    except etree.XMLSyntaxError:
        start_tag = re.sub(rb"""type=["']xhtml["']""", b'type="html"', match["start"])
        return start_tag + content.replace(b"<", b"&lt;").replace(b">", b"&gt;")
    return match[0]
