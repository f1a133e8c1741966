"""The `include` and `exclude` filters of a crawl or a sitemap."""

import re
from collections.abc import Sequence
from fnmatch import translate

from theseus.errors import InputError

UrlPatterns = str | Sequence[str]


class UrlScope:
    """The URLs that match an `include` pattern, if there are any, and no `exclude` pattern.

    A pattern is a substring of the URL. As in robots.txt, `*` is a wildcard and a final `$` anchors the end.
    """

    def __init__(self, include: UrlPatterns, exclude: UrlPatterns) -> None:
        self._include = _compile_patterns("include", include)
        self._exclude = _compile_patterns("exclude", exclude)

    def __contains__(self, url: str) -> bool:
        is_included = not self._include or any(pattern.match(url) for pattern in self._include)
        return is_included and not any(pattern.match(url) for pattern in self._exclude)


def _compile_patterns(key: str, patterns: UrlPatterns) -> list[re.Pattern[str]]:
    compiled_patterns = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if not pattern or "\\" in pattern or pattern.startswith("^"):
            raise InputError(
                f'"{pattern}" is not a valid URL pattern. Use a substring of the URL, such as /blog/ or '
                "/shop/*.html$; it is not a regular expression.",
                key_path=(key,),
            )
        glob = "*" + re.sub(r"[?[]", r"[\g<0>]", pattern)
        compiled_patterns.append(re.compile(translate(glob[:-1] if glob.endswith("$") else glob + "*")))
    return compiled_patterns
