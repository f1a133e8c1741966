"""Wording that tells a notice, a promotion or an offer apart, in widely used languages.

A language that is missing here is judged by markup and position alone.
"""

import re
from functools import cache

_DISRUPTION = (
    r"\b(?:closed|closures?|closing (?:early|down|on|at)|reopen|outages?|disrupt|interrupt|unavailable|delay"
    r"|(?:scheduled|planned|for|under|system) maintenance|maintenance (?:on|from|window|work)|suspend|postpon"
    r"|cancell?ed|recall|strikes?\b|emergency|evacuat|breach|discontinu|shut(?:ting|s)? ?down|no longer"
    r"|temporar|further notice|(?:have|has|are|is) mov(?:ed|ing)|(?:important|urgent|notice|warning)\W*[:!]"
    r"|fermée?s?\b|fermeture|perturb|indisponible|grève|annulée?s?\b|retard|panne\b"
    r"|geschlossen|\w*störung|wartungs|streik|rückruf|abgesagt|vorübergehend|verzöger|achtung"
    r"|cerrad[oa]|huelga|suspensi[oó]n|retras|chius[oaie]\b|chiusura|sciopero|sospes|ritard"
    r"|fechad[oa]|encerrad|greve|gesloten|storing:|staking|tijdelijk|stängt|stengt|lukket|suljettu"
    r"|zamknięt|nieczynn|awari|uzavřen|zavřen|kapalı|закрыт|приостанов|недоступ|зачинен|مغلق)"
    r"|休業|休館|運休|障害|メンテナンス|中止|暂停|暫停|停业|维护|維護|휴무|휴관|점검|중단"
)
_PRICE = r"[$€£¥₹₽₩₺]\s?\d|\d\s?(?:[$€£¥₹₽₩₺円元원]|(?:kr|zł|kč|chf|eur|usd|gbp|руб)\b)"
_PROMOTION = (
    rf"{_PRICE}|\d\s?%|%\s?\d|\b(?:sales?|deals?|offers?|discounts?|coupons?|promo\w*|free|shop now|save"
    r"|black friday|subscribe|newsletter|sign up|soldes|offres?|offerte?s?|gratuite?s?|profitez|découvre[sz]?"
    r"|rabatt\w*|angebot\w*|gutschein\w*|kostenlos\w*|gratis|grátis|rebajas|ofertas?|descuentos?|descontos?"
    r"|saldi|scont[oi]|korting|скидк\w*|распродаж\w*)\b|セール|送料無料|优惠|促销|할인"
)
_AVAILABILITY = (
    r"\b(?:stock|sold out|(?:un)?available|pre-?order|back-?order|waitlist|fully booked|(?:in)?disponib\w+"
    r"|épuisé\w*|ausverkauft|lieferbar|verfügbar|auf lager|agotad[oa]s?|esaurit[oa]|esgotad[oa]|voorraad"
    r"|uitverkocht|i lager|(?:nie)?dostępn\w+|skladem|в наличии)\b"
    r"|在庫|売り切れ|完売|有货|缺货|售罄|품절|재고"
)
_SITE_FUNCTION = (
    r"©|\b(?:newsletter|subscribe|sign up|follow us|share (?:this|it|on|article|post)|min(?:ute)?s? read"
    r"|(?:related|recent|popular|more) (?:articles|posts|stories)|(?:leave|post|add) a (?:comment|reply)"
    r"|(?:next|previous) (?:article|post)|you (?:might|may) (?:also )?like|your inbox|send feedback"
    r"|back to top|skip to|edit this page|all rights reserved|was this \w* ?helpful|advertisement"
    r"|abonnez|suivez-nous|partager|droits réservés|abonnieren|folgen sie uns|rechte vorbehalten"
    r"|suscríbete|síguenos|compartir|derechos reservados|iscriviti|condividi|nieuwsbrief|поделиться)\b"
    r"|^(?:share|tags)\b\W*$|^share:"
)


def mentions_site_function(text: str) -> bool:
    """Return whether `text` is about using the site: sharing, subscribing, commenting or navigating."""
    return bool(_compile_pattern(_SITE_FUNCTION).search(text))


def mentions_disruption(text: str) -> bool:
    return bool(_compile_pattern(_DISRUPTION).search(text))


def mentions_promotion(text: str) -> bool:
    return bool(_compile_pattern(_PROMOTION).search(text))


def mentions_price_or_availability(text: str) -> bool:
    return bool(_compile_pattern(f"{_PRICE}|{_AVAILABILITY}").search(text))


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)
