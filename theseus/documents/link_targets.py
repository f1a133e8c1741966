"""Remove the parts of a link that do not affect what it leads to."""

import re
from contextlib import suppress

from theseus.documents.text import make_word_set

_VOLATILE_NAMES = make_word_set(
    "gclid gclsrc gbraid wbraid dclid gad_source gad_campaignid srsltid fbclid msclkid yclid ysclid twclid "
    "ttclid igshid igsh li_fat_id epik mc_cid mc_eid mkt_tok _ga _gl _gac _hsenc _hsmi __hstc __hssc __hsfp "
    "hsctatracking _kx _openstat s_cid s_kwcid ef_id icid intcmp cmpid spm trk trkinfo trackingid ref_src "
    "ref_url xtor irclickid cjevent vero_id oly_anon_id oly_enc_id "
    "jsessionid phpsessid sessionid session_id cfid cftoken _wpnonce nonce csrf csrf_token _csrf "
    "_ cb _cb cachebust cachebuster cache_bust cache_buster cache-buster cache nocache no_cache bust"
)
_VOLATILE_PREFIXES = ("utm_", "pk_", "mtm_", "hsa_", "pd_rd_", "pf_rd_", "wt.", "x-amz-", "x-goog-")
# These select content on a page, as in watch?v=... or viewtopic.php?t=..., but bust caches on a static file.
_AMBIGUOUS_NAMES = make_word_set(
    "v ver t ts _t _ts time timestamp r rand rnd random hash expires signature key-pair-id policy"
)
_STATIC_FILE = re.compile(
    r"\.(?:pdf|docx?|xlsx?|pptx?|od[tsp]|rtf|txt|csv|ics|zip|gz|css|js|png|jpe?g|gif|webp|avif|svg|mp[34])$",
    re.I,
)
_UNIX_TIME = re.compile(r"1\d{9}(?:\d{3})?")
_PATH_SESSION = re.compile(r";jsessionid=[^/?#]*", re.I)
_PROTECTED_EMAIL = "/cdn-cgi/l/email-protection"


def normalize_link_target(href: str) -> str:
    """Return `href` without tracking, session and cache parameters, or "" if it only runs a script."""
    href = href.strip()
    if href[:11].lower() == "javascript:":
        return ""
    if _PROTECTED_EMAIL in href:
        # Cloudflare encodes the address with a new key, its first byte, in every response.
        with suppress(ValueError):
            key, *encoded = bytes.fromhex(href.partition("#")[2])
            address = bytes(byte ^ key for byte in encoded).decode()
            return f"mailto:{address}" if address.isprintable() else href
    if "?" not in href and ";" not in href:
        return href
    address, hash_sign, fragment = _PATH_SESSION.sub("", href).partition("#")
    path, _, query = address.partition("?")
    is_file = bool(_STATIC_FILE.search(path))
    parameters = [item for item in query.split("&") if item and not _is_volatile(item, is_file)]
    parameters.sort(key=lambda item: item.partition("=")[0])
    if "?" in fragment:
        fragment = normalize_link_target(fragment.replace("#", "%23"))
    return path + ("?" + "&".join(parameters) if parameters else "") + hash_sign + fragment


def _is_volatile(parameter: str, is_file: bool) -> bool:
    name, equals_sign, value = parameter.lower().partition("=")
    if name in _VOLATILE_NAMES or name.startswith(_VOLATILE_PREFIXES):
        return True
    if not equals_sign:
        return is_file and name.isdecimal()
    return name in _AMBIGUOUS_NAMES and (is_file or bool(_UNIX_TIME.fullmatch(value)))
