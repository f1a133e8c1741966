"""Recognizes a page that stands in for the content although its status is 200."""

import re
from functools import cache

from theseus.formatting import truncate_text

_MAX_ERROR_LINE_LENGTH = 300
_MAX_ERROR_TEXT_LENGTH = 1500
_MIN_REPLACED_LENGTH = 120
"""A shorter text, such as a stock status, may well be replaced entirely."""

_ERROR_PHRASES = (
    # English
    r"(?:for|under|undergoing|scheduled|performing|planned|routine|in) (?:some |essential )?maintenance",
    r"maintenance (?:mode|in progress|break|page)",
    r"^maintenance\W*$|be (?:right )?back (?:soon|shortly|online)",
    r"(?:service|(?:web)?site|page|server|system)(?: is)? (?:\w+ly )?(?:unavailable|down|offline)",
    r"something went wrong|an? (?:\w+ )?error (?:has )?occurred|(?:server|application|database|fatal) error",
    r"error establishing|bad gateway|gateway time-?out|technical (?:difficulties|problems?|issues?)",
    r"too many requests|rate.limit|try again (?:later|in a|shortly)|over capacity|high (?:traffic|demand)",
    r"access denied|^(?:403 )?forbidden|request (?:was )?(?:blocked|rejected)|you have been blocked",
    r"just a moment|checking your browser|(?:you are|you're|are you) (?:a )?(?:human|not a robot|a robot)",
    r"\bcaptcha\b|unusual traffic|enable (?:javascript|cookies)",
    r"waiting room|you are (?:now )?in (?:the )?(?:line|queue)",
    r"session (?:has )?expired|(?:log|sign) ?in to (?:continue|view|access)|account (?:has been )?suspended",
    r"page (?:was )?not found|page (?:could not|cannot|can't) be found",
    r"\berror:? [45]\d\d\b|\b[45]\d\d (?:error|not found)",
    r"^welcome to nginx|default (?:web ?)?page|^it works!?$|domain (?:is for sale|has expired|is parked)",
    # German, French, Spanish, Portuguese, Italian, Dutch, Scandinavian, Polish, Turkish
    r"wartungs(?:arbeiten|modus)|vorübergehend nicht erreichbar",
    r"fehler (?:ist )?aufgetreten|zugriff verweigert",
    r"seite (?:wurde )?nicht gefunden|en maintenance",
    r"maintenance en cours|(?:site|service) .{0,20}indisponible",
    r"erreur (?:est survenue|s['’]est produite|interne)|accès refusé|page (?:introuvable|non trouvée)",
    r"en mantenimiento|(?:ha ocurrido|se ha producido) un error|acceso denegado|página no encontrada",
    r"em manutenção|ocorreu um erro|acesso negado|página não encontrada|in manutenzione|verificato un errore",
    r"pagina non trovata|(?:in|wegens|gepland) onderhoud|er is iets misgegaan|pagina niet gevonden",
    r"underhållsarbete|vedlikehold pågår|przerwa techniczna|prace (?:techniczne|serwisowe)|bakım çalışması",
    # Russian, Ukrainian, Japanese, Chinese, Korean, Arabic
    r"технические работы|техническ\w+ обслуживани",
    r"сайт временно недоступен|доступ запрещ[её]н|технічні роботи",
    r"страница не найдена|メンテナンス中|エラーが発生|アクセスが集中|ページが見つかりません",
    r"维护中|維護中|系统维护|系統維護|服务器错误|访问被拒绝|页面不存在|점검 ?중|오류가 발생|تحت الصيانة",
)


def find_error_line(lines: list[str]) -> str | None:
    """Return the first short line that words an outage, a block or a missing page."""
    search = _compile_error_pattern().search
    return next((line for line in lines if len(line) <= _MAX_ERROR_LINE_LENGTH and search(line)), None)


def describe_error_page(line: str) -> str:
    return f'the page says "{truncate_text(line, 120)}" instead of its content'


def find_stand_in_line(old_text: str, new_text: str, *, is_whole_page: bool) -> tuple[str, bool] | None:
    """If a stand-in page has replaced `old_text`, return its most telling line, and whether that is an error.

    A site's header and footer may survive around the error, so only the lines that differ are weighed.
    """
    old_lines, new_lines = dict.fromkeys(old_text.split("\n")), dict.fromkeys(new_text.split("\n"))
    added = [line for line in new_lines if line and line not in old_lines]
    added_length = sum(map(len, added))
    if not added or added_length > _MAX_ERROR_TEXT_LENGTH:
        return None
    removed_length = sum(len(line) for line in old_lines if line not in new_lines)
    is_replaced = removed_length >= 0.9 * sum(map(len, old_lines))
    has_lost_content = removed_length >= max(_MIN_REPLACED_LENGTH, 2 * added_length)
    if has_lost_content or (is_whole_page and is_replaced):
        removed = [line for line in old_lines if line not in new_lines]
        # An edit of a passage that already had such wording is content.
        is_edit = not is_replaced and removed_length < 4 * added_length and find_error_line(removed)
        if not is_edit and (line := find_error_line(added)):
            return line, True
    if is_whole_page and is_replaced and removed_length >= max(_MIN_REPLACED_LENGTH, 4 * added_length):
        return added[0], False
    return None


@cache
def _compile_error_pattern() -> re.Pattern[str]:
    return re.compile("|".join(_ERROR_PHRASES), re.IGNORECASE)
