"""Writes page versions as a web archive (WARC 1.1)."""

from collections.abc import Sequence
from io import BytesIO
from typing import BinaryIO
from urllib.parse import quote

from warcio import StatusAndHeaders, WARCWriter

from theseus.store import Store
from theseus.workspace.export.bodies import iter_bodies
from theseus.workspace.model import VersionMetadata, format_timestamp

_URI_CHARACTERS = "%/:?#[]@!$&'()*+,;=~"


def write_warc(
    store: Store, versions: Sequence[VersionMetadata], file: BinaryIO, *, is_compressed: bool
) -> None:
    """Write one response record for each of `versions`. Of the HTTP headers, only the type is stored."""
    writer = WARCWriter(file, gzip=is_compressed, warc_version="1.1")
    writer.write_record(
        writer.create_warcinfo_record("", {"software": "Theseus", "format": "WARC File Format 1.1"})
    )
    for version, body in iter_bodies(store, versions):
        content_type = " ".join(version.content_type.split())
        headers = [("Content-Type", content_type)] * bool(content_type) + [("Content-Length", str(len(body)))]
        record = writer.create_warc_record(
            quote(version.url, safe=_URI_CHARACTERS),
            "response",
            payload=BytesIO(body),
            length=len(body),
            warc_headers_dict={"WARC-Date": format_timestamp(version.at)},
            http_headers=StatusAndHeaders("200 OK", headers, protocol="HTTP/1.1"),
        )
        writer.write_record(record)
