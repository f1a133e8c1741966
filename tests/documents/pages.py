"""Helpers that build a document and read it with a wrapper."""

import json

from theseus.documents import Document, Wrapper

URL = "https://shop.example/list/page"


def make_document(body, content_type="text/html", url=URL):
    if isinstance(body, dict | list):
        body, content_type = json.dumps(body), "application/json"
    return Document(body.encode() if isinstance(body, str) else body, content_type, url)


def read_page(body, content_type="text/html", url=URL, **settings):
    return Wrapper(**settings).read(make_document(body, content_type, url))


def read_field_values(body, records, field, content_type="text/html"):
    """Return the value of `field` in each match of the `records` selector."""
    return [
        record["value"]
        for record in read_page(body, content_type, records=records, fields={"value": field}).records
    ]


def read_page_text(body, content_type="text/html", **settings):
    [record] = read_page(body, content_type, **settings).records
    return record["text"]
