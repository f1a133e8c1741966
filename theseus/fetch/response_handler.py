"""An aiohttp protocol that accepts a repeated Content-Length, as RFC 9110 section 8.6 and browsers do."""

import re
from typing import Any

from aiohttp.client_proto import ResponseHandler

_MAX_BUFFERED_BYTES = 1 << 18
_HEAD_END = re.compile(rb"\n\r?\n")
_CONTENT_LENGTH = re.compile(rb"\n(?i:content-length):([^\n]*)")


class LenientResponseHandler(ResponseHandler):
    """Merges identical Content-Length values, which aiohttp's parser has no option to accept."""

    _partial_head: bytes | None = None
    """The bytes received so far, or None once the response's headers were passed to the parser."""

    def set_response_params(self, **parameters: Any) -> None:
        self._partial_head = b""
        super().set_response_params(**parameters)

    def data_received(self, data: bytes) -> None:
        if self._partial_head is not None and data:
            data, self._partial_head = self._partial_head + data, None
            if head_end := _HEAD_END.search(data):
                data = _merge_content_lengths(data, head_end.start())
            elif len(data) < _MAX_BUFFERED_BYTES and b"HTTP/".startswith(data[:5]):
                self._partial_head = data
                return
        super().data_received(data)


def _merge_content_lengths(data: bytes, head_length: int) -> bytes:
    """Return `data` with one Content-Length. Conflicting values are kept, so that the parser rejects them."""
    values = b",".join(_CONTENT_LENGTH.findall(data, 0, head_length)).split(b",")
    if len(values) == 1 or len({value.strip() for value in values}) > 1:
        return data
    head = _CONTENT_LENGTH.sub(b"", data[:head_length])
    return b"%s\nContent-Length: %s\r%s" % (head, values[0].strip(), data[head_length:])
