"""The grammar of relative times, and of the text around a timestamp, in each supported language."""

import re

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_NUMBER_WORDS = dict(
    zip("two three four five six seven eight nine ten".split(), range(2, 11), strict=True)  # noqa: SIM905
)
_COUNT = rf"(?:\d+(?:[.,]\d+)?\+?|an?|one|{'|'.join(_NUMBER_WORDS)}|(?:a )?few|several)"
_UNIT = r"(?:(?:second|sec|minute|min|hour|hr|day|week|wk|month|mo|year|yr|moment)s?|[smhdwy])"
_DURATION = rf"{_COUNT} ?{_UNIT}\b\.?"
_NON_ENGLISH_DURATION = (
    r"(?:\d+|eine[rm]|wenigen|une?|quelques|un[ao]s?|uma?|een|en|ett)['’ ]?"
    r"(?:sekund|second|segund|minuu?t|min\b|stund|std|heure|hora|or[ae]\b|uur|timm|time|h\b|godz"
    r"|tag|jour|d[ií]a|giorn|dag|dni|dzień|woche|semaine|semana|settiman|we?ek|veck|uge|uke|ty(?:god|dz)"
    r"|monat|mois|m[eê]s|maand|mån|miesi|jahr|ans?\b|a[ñn]o|ann|jaar|år|lat|rok)\w*"
)
_DAY_WORDS = r"today|yesterday|last (?:week|month|year)"
_RELATIVE_TIMES = (
    rf"\b(?:(?:about|over|almost|nearly|(?:less|more) than) )?"
    rf"{_DURATION}(?:,? (?:and )?{_DURATION}){{0,3}} ago\b",
    rf"\b(?:just now|(?:moments|seconds) ago|gerade eben|à l['’]instant|только что|{_DAY_WORDS})\b",
    rf"\b(?:vor|il y a|hace|há) (?:etwa |environ )?{_NON_ENGLISH_DURATION}",
    rf"\b(?:f[öo]r )?{_NON_ENGLISH_DURATION} (?:fa|geleden|sedan|siden|temu|atrás)\b",
    r"\b(?:\d+ )?(?:секунд|минут|час|день|дн|недел|месяц|год|лет)\w* назад\b",
    r"(?<!\d)\d+ ?(?:秒|分[钟鐘]?|小[时時]|時間|天|日|周|週間|[个個かヶ]月|年)前",
    r"(?<!\d)\d+ ?(?:초|분|시간|일|주|개월|년) ?전",
)
RELATIVE_TIME = re.compile("|".join(_RELATIVE_TIMES), re.I)
DAY_WORD = re.compile(_DAY_WORDS, re.I)

_LABELS = (
    r"(?:last |first |zuletzt |derni[eè]re |[uú]ltim[ao] |laatst |senast |sist |sidst |ostatnia )?"
    r"(?:(?:re)?posted|updated?|added|listed|published|edited|modified|created|submitted|uploaded|refreshed"
    r"|checked|asked|answered|reviewed|opened|active|activity|seen|synced|generated|joined"
    r"|veröffentlicht|aktualisiert|gepostet|eingestellt|bearbeitet|hinzugefügt|erstellt|geändert"
    r"|(?:publi|post|ajout|modifi)ée?|mise? à jour"
    r"|(?:publicad|actualizad|atualizad|añadid|adicionad|postad|editad)[oa]|actualización|atualização"
    r"|(?:pubblicat|aggiornat|aggiunt|modificat)[oa]|aggiornamento"
    r"|geplaatst|bijgewerkt|gepubliceerd|toegevoegd"
    r"|publicer(?:ad|at|et)|publisert|uppdatera[dt]|opdateret|oppdatert"
    r"|(?:doda|opublikowa|zaktualizowa)n[oeay]|aktualizacja"
    r"|(?:опубликован|обновл[её]н|добавлен|измен[её]н|размещ[её]н)[оа]?"
    r"|(?:最終|最后|最後)?(?:投稿|更新|公開|掲載|发布|發[布佈]|发表|發表)(?:日時?|[于於]|时间|時間|済み)?"
    r"|등록|작성|게시|수정|업데이트)"
)
_SEPARATOR = r"(?:[|·•]|\s[-–—/]\s)"
_AUTHOR = r"(?:by|von|par|por|da|door|av|af|przez) \S+(?: (?-i:[A-Z])\S*){0,2}"
_JSON_VALUE_START = r'(?:: |\[|", )"'

# A label starts a segment, or is capitalised, so that "listings posted 30 days ago" is not one.
LABEL_BEFORE = re.compile(
    rf"(?:(?:^|{_SEPARATOR}|{_JSON_VALUE_START}|[(.!?。]"
    r"|,(?= (?:last )?(?:posted|updated|edited))|\b(?=(?-i:[A-ZА-Я]))|\s(?=[^\x00-\u2e7f]))"
    rf"\s*{_LABELS}(?: {_AUTHOR})?\s*[:：]?"
    rf"|(?:^|{_SEPARATOR}|\bpoints)\s*by \S+(?: (?-i:[A-Z])\S*)?,?"
    rf"|^\S+(?: (?-i:[A-Z])\S*)? (?:commented|replied|wrote))\s*$",
    re.I,
)
LABEL_AFTER = re.compile(rf"\s*に?{_LABELS}(?:됨|されました)?", re.I)
END_AFTER_LABEL = re.compile(
    rf'\s*(?::?$|{_SEPARATOR}|[()"。,;、，]|\.(?:$|\s)'
    rf"|(?: {_AUTHOR}| (?:in|at) \S+(?: \S+)?)(?:$|\s*{_SEPARATOR})"
    r"| (?-i:[A-ZА-Я$€£\d]))",
    re.I,
)
SEGMENT_START = re.compile(rf"(?:^|{_SEPARATOR}|{_JSON_VALUE_START}|^\w+=|^(?:date|time|age):)\s*$", re.I)
SEGMENT_END = re.compile(
    rf'\s*$|\s*[|·•]|\s[-–—/]\s(?!(?-i:[a-zа-я]))|"(?:$|[,}}\]])| {_AUTHOR}(?:$|\s*{_SEPARATOR})', re.I
)
# Without a label, a bound is a rule ("Less than 30 days ago") and title case is a title ("5 Years Ago").
NEEDS_LABEL = re.compile(r"(?i:^(?:less|more) than (?!\w+ (?:min|sec))|^over (?!\w+ year))| Years? Ago")
OPEN_SENTENCE = re.compile(
    r"(?:\b(?:than|least|most|over|under|within|since|from|to|of|before|after|until|and|or|is|was|were|made"
    r"|[a-z]{3,}ed|als|bis|seit|de|que|qu['’]|di|che|dan|än|enn|end|niż|чем|более|менее|до)|[のはがをら在于於前的从])\s*$",
    re.I,
)
CLAUSE = re.compile(r"(?:\b[^\W\dA-ZА-Я]+\s+){3}$")
SENTENCE_CONTINUATION = re.compile(r"\s*(?:[.,;:!?。、，]|[^\W\dA-ZА-Я])")
NAME_BEFORE = re.compile(r"(?:^|\s)(?:[A-Z][^\s:]*|[$€£]\d[\d.,]*k?) $")

# The first pattern that matches names the unit, so "min" and "mo" precede "m".
_UNIT_SECONDS = [
    (re.compile(rf"(?<![^\W\d])(?:{pattern})"), seconds)
    for pattern, seconds in {
        r"y(?:ea)?r|y\b(?! a)|jahr|ans?\b(?! \w)|a[ñn]o|ann|jaar|år|lat|rok|год|лет|年|년": 365 * _DAY,
        r"mon|mos?\b|mois|m[eê]s|maand|mån|miesi|месяц|[个個かヶ]月|개월": 30 * _DAY,
        r"w(?:ee?)?k|w\b|woche|sema|settiman|veck|u[gk]e|ty[gd]|недел|周|週|주": 7 * _DAY,
        r"d(?:ay|[ií]a|ag|ni|zie|\b)|today|tag|jour|giorn|день|дн|天|日|일": _DAY,
        r"h(?:our|r|eure|ora|\b)|stund|std|or[ae]\b|uur|tim[me]|godz|час|小|時|시간": _HOUR,
        r"min|m\b|минут|分|분": _MINUTE,
    }.items()
]
_NUMBER = re.compile(rf"\d+(?:[.,]\d+)?|\b(?:{'|'.join(_NUMBER_WORDS)})\b")
_VAGUE_COUNT = re.compile(r"few|several|wenigen|quelques|un[ao]s")


def measure_age(text: str) -> tuple[float, float]:
    """Return the lower and the exclusive upper bound, in seconds, of the relative time `text`."""
    text = text.lower()
    if text in ("today", "yesterday"):
        return (0, _DAY) if text == "today" else (_DAY, 2 * _DAY)
    unit = next((seconds for pattern, seconds in _UNIT_SECONDS if pattern.search(text)), 1)
    if number := _NUMBER.search(text):
        count = _NUMBER_WORDS.get(number[0]) or float(number[0].replace(",", "."))
        return count * unit, (count + 1) * unit
    if unit == 1 or text.startswith("less"):
        return 0, max(unit, _MINUTE)
    return unit, unit * (10 if _VAGUE_COUNT.search(text) else 2)
