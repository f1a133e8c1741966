"""Print, as JSON, a hash of each file's text as changedetection.io and urlwatch extract it.

Runs under the interpreter that has those two installed, so it imports nothing from Theseus.
"""

import hashlib
import json
import sys
from importlib.metadata import version
from pathlib import Path

from changedetectionio.html_tools import html_to_text
from urlwatch.html2txt import html2text

CONVERTERS = {
    f"changedetection.io {version('changedetection.io')}": html_to_text,
    f"urlwatch {version('urlwatch')}": lambda html: html2text(html, "", "re", {}),
}


def hash_text(text):
    """White space is ignored, which favours both tools."""
    return hashlib.sha256("".join(text.split()).encode()).hexdigest()


if __name__ == "__main__":
    hashes = {name: {} for name in CONVERTERS}
    for path in json.load(sys.stdin):
        html = Path(path).read_text(encoding="utf-8", errors="replace")
        for name, convert in CONVERTERS.items():
            hashes[name][path] = hash_text(convert(html))
    json.dump(hashes, sys.stdout)
