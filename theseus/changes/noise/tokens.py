"""Mask machine tokens: request ids, build hashes, times of generation and session parameters."""

import re
from urllib.parse import unquote

_MASK = "\0"
_MAX_STAMP_LENGTH = 200
"""The length above which a text is prose, whose dates and identifiers are content."""

_URL = re.compile(r"(?:https?:)?//[^\s<>\"]+|(?<=<)/[^\s<>]*(?=>)")
_PARAMETER = re.compile(r"(?<=[?&;#])([^=&;#?]{1,64})=([^&;#?]*)")
_SESSION_PARAMETER = re.compile(
    r"(?:\w*sess(?:ion)?[_-]?(?:id|key)?|[\w-]*(?:nonce|csrf|xsrf|signature|hmac)\w*|sig|expires"
    r"|x-(?:amz|goog)-[\w-]+|utm_\w+|\w+clid|_g[al]|(?:request|req|trace|correlation|visitor|click)[_-]?id"
    r"|_|cb|cache[_-]?bust\w*|rand|rnd|ts|timestamp)",
    re.IGNORECASE,
)
# These are sometimes the id of a story or the name of a currency, which is shorter.
_LONG_SESSION_PARAMETER = re.compile(r"(?:sid|[\w-]*token)=.{12,}", re.IGNORECASE)
# A random value of one of these parameters selects what the link leads to.
_CONTENT_PARAMETER = re.compile(
    r".*(?:id|doc|document|file|name|path|key|code|url|hash|sha\d*|rev|version|list|item|page)|[vpqdfu]",
    re.IGNORECASE,
)
_OPAQUE_VALUE = re.compile(r"(?=.*\d.*\d)(?=.*[A-Za-z])(?!.*[a-z]{6}[-_+ ./])[\w+/=.~-]{20,}", re.ASCII)
_ASSET_HASH = re.compile(
    r"(?<=[./_-])[0-9a-f]{6,64}(?=(?:[./_-][^?#]{0,200})?\.(?:m?js|css|woff2?|map)(?:[?#]|$))"
)
_OBFUSCATED_EMAIL = re.compile(r"(?<=/email-protection#)(?:[0-9a-f]{2})+$")

_LABELLED_ID = re.compile(
    r"((?<![a-z])(?:(?:request|req|trace|correlation|session|ray|visitor|instance|span)"
    r"[ _-]?(?:id|identifier)"
    r"|(?:csrf|xsrf)(?:[ _-]?token)?|nonce|served (?:by|from)|anfrage-id|sitzungs-id"
    r"|(?:id|identifiant|identificador) (?:de (?:la )?|da |di )?(?:requête|session|solicitud|sesión|sessão"
    r"|richiesta))|リクエスト ?id|请求 ?id|id запроса)"
    r"([\s:=#\"'|：]{1,5})(?=[\w.:/+=-]{0,64}\d|[a-f]{6,}\b)[\w.:/+=-]+",
    re.IGNORECASE,
)
_LABELLED_HASH = re.compile(
    r"((?<![a-z])(?:build|request|session|trace|deploy(?:ment)?)(?:[ _-]?(?:id|hash|sha))?)"
    r"([\s:=#\"'|(]{1,5})(?=[\w-]{0,64}[a-f])(?:[0-9a-f]{6,64}|[0-9a-f]{8}(?:-[0-9a-f]{4,12}){4})\b",
    re.IGNORECASE,
)
_RELEASE_WORD = re.compile(r"\b(?:latest|new(?:est)?|current|download|release|stable|nightly)", re.IGNORECASE)
_GENERATION_LABEL = re.compile(
    r"(?<![a-z])(?:generated|rendered|(?:server|current|render|generation|execution|load) time"
    r"|served (?:at|in|on)"
    r"|page (?:was )?(?:loaded|created|built|served|cached)|cached (?:at|on)|générée?|generiert|serverzeit"
    r"|seite erstellt|generad[ao]|gerad[ao]|generat[ao]|gegenereerd|wygenerowan|сгенерирован)|生成|생성",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"[.!?] (?=[A-Z])|。")
_UPDATE_LABEL = re.compile(
    r"(?<![a-z])(?:updated?|refreshed|checked|as of|time(?:stamp)?|now|mise? à jour|actuali[sz]|atualiz"
    r"|aktualis|stand\b|aggiorna|bijgewerkt|обновл)|更新|업데이트",
    re.IGNORECASE,
)
_TIME_OF_DAY = re.compile(
    r"(?<![\d:])\d{1,2}:(\d\d)(?::(\d\d)(?:[.,]\d+)?)?(?: ?[ap]\.?m\b\.?)?(?:Z|[+-]\d\d:?\d\d)?",
    re.IGNORECASE,
)
_DATE = re.compile(
    r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b"
    r"|(?<!\d)(?:\d{4}[-/.年]\d\d?[-/.月]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)(?!\d)"
    r"|\b\d\d?(?:st|nd|rd|th|er|\.)? (?:de )?[^\W\d]{3,10}\.?,? (?:de )?\d{4}\b"
    r"|\b(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*\.? \d\d?(?:st|nd|rd|th)?\b(?:,? \d{4})?",
    re.IGNORECASE,
)
_RESOURCE_USAGE = re.compile(
    r"\d+(?:[.,]\d+)? ?(?:(?:[mµu]?s|(?:milli)?se[ckg]\w*|queries|сек\w*)\b|秒)|\b1\d{9}(?:\d{3}|\.\d+)?\b",
    re.IGNORECASE,
)
_COUNTER_LABEL = re.compile(
    r"\b(?:views?|viewed|viewing|visit(?:s|ors?)|hits|(?:users?|people|guests?|members?) online|likes"
    r"|vues|visiteurs?|aufrufe|besucher|visitas|visitantes|visualizzazioni|bezoekers|просмотр\w*)\b"
    r"|閲覧|浏览|조회",
    re.IGNORECASE,
)
_RANDOM_STRING = re.compile(
    r"\b(?=[\w-]{0,32}(?:\d[a-z]{1,8}\d|[a-z]\d{1,8}[a-z]))[\w-]{7,}", re.IGNORECASE | re.ASCII
)
_NUMBER = re.compile(r"[-+−]?\d+(?:[.,\s]\d+)*")


def mask_link_tokens(text: str) -> str:
    """Mask the parts of each URL in `text` that do not select the resource."""
    return _URL.sub(lambda match: _mask_url(match[0]), text) if "/" in text else text


def mask_text_tokens(text: str) -> str:
    """Mask the labelled identifiers and the time of generation in `text`."""
    text = _LABELLED_ID.sub(rf"\1\2{_MASK}", text)
    if len(_URL.sub("", text)) > _MAX_STAMP_LENGTH:
        return text
    if not _RELEASE_WORD.search(text):
        text = _LABELLED_HASH.sub(rf"\1\2{_MASK}", text)
    if label := _GENERATION_LABEL.search(text):
        # The label covers its own sentence only.
        start = text.rfind(". ", 0, label.start()) + 1
        end = sentence_end.end() if (sentence_end := _SENTENCE_END.search(text, label.end())) else len(text)
        text = text[:start] + _RESOURCE_USAGE.sub(_MASK, mask_timestamps(text[start:end])) + text[end:]
    return text


def mask_timestamps(text: str) -> str:
    return _DATE.sub(_MASK, _TIME_OF_DAY.sub(_MASK, text))


def is_timestamp(text: str) -> bool:
    """Return whether `text` has one time of day, and is labelled as an update or is a bare exact time."""
    times = _TIME_OF_DAY.findall(text)
    if len(times) != 1 or len(text) > _MAX_STAMP_LENGTH // 2:
        return False
    if _UPDATE_LABEL.search(text):
        return True
    return bool(times[0][1]) and sum(map(str.isalpha, mask_timestamps(text))) <= 5


def shows_current_time(text: str, now: float) -> bool:
    """Return whether `text` is a timestamp whose minutes and seconds are those of `now`, in any time zone."""
    if not is_timestamp(text):
        return False
    minutes, seconds = _TIME_OF_DAY.findall(text)[0]
    age = (now - int(minutes) * 60 - int(seconds or 0)) % 3600
    return age <= 90 or age >= 3600 - 10


def is_counter(text: str) -> bool:
    """Return whether `text` is a short count of views or visitors."""
    return len(text) <= 60 and bool(_COUNTER_LABEL.search(text))


def mask_random_strings(text: str) -> str:
    return _RANDOM_STRING.sub(_MASK, text)


def mask_numbers(text: str) -> str:
    return _NUMBER.sub(_MASK, text)


def mask_values(text: str) -> str:
    """Mask every random string and number, which leaves the template that `text` was made from."""
    return mask_numbers(mask_random_strings(text))


def _mask_url(url: str) -> str:
    url = _OBFUSCATED_EMAIL.sub(lambda match: _decode_email(match[0]), url)
    return _ASSET_HASH.sub(_MASK, _PARAMETER.sub(_mask_parameter, url))


def _mask_parameter(match: re.Match[str]) -> str:
    name, value = match.groups()
    is_token = (
        _SESSION_PARAMETER.fullmatch(name)
        or _LONG_SESSION_PARAMETER.fullmatch(match[0])
        or (not _CONTENT_PARAMETER.fullmatch(name) and _OPAQUE_VALUE.fullmatch(unquote(value[:500])))
    )
    return f"{name}={_MASK}" if is_token else match[0]


def _decode_email(digits: str) -> str:
    """The first byte is a random XOR key for the others, so the address itself is still compared."""
    key, *encoded = bytes.fromhex(digits)
    return bytes(byte ^ key for byte in encoded).hex()
