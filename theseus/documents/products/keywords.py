"""Patterns for the class names and labels that identify the parts of a product page."""

import re

_LETTER = r"[^\W\d_]"


def _compile_keywords(keywords: str) -> re.Pattern[str]:
    """Compile space-separated `keywords` into a pattern that matches at the start of a word.

    A trailing `$` requires the entire word, and `_` stands for a space.
    """
    alternatives = "|".join(keywords.split()).replace("_", " ").replace("$", f"(?!{_LETTER})")
    return re.compile(f"(?<!{_LETTER})(?:{alternatives})")


# Matched against class names and ids, split into lower-case words.
PRICE_NAME = re.compile(
    r"pric|preis|prix|prec[io]|prezz|prijs|\bpris|\bcen[aye]|\bpret\b|fiyat|hinta|harga|\bprc|cost\b|amount"
)
CURRENT_PRICE_NAME = _compile_keywords(
    "current now$ sale$ saleprice final special our$ ourprice dealprice new$ actual offer$ main$ primary "
    "selling big$ large promo buy"
)
FORMER_PRICE_NAME = _compile_keywords(
    "old was$ strike struck through linethrough cross compare rrp msrp uvp list_?price before previous "
    "prev$ original orig$ retail market former barr antes alt$ streich suggested recommended deleted "
    "mrp$"
)
SECONDARY_AMOUNT_NAME = _compile_keywords(
    "ship deliver postage freight versand livraison saving save$ saved economi instal month financ "
    "credit rate$ rata per_?unit unit_?price ppu base_?price grundpreis warrant insur protect coupon "
    "voucher point loyal fee$ deposit subtotal tier bulk conver approx excl ex_?vat ex_?tax net$ netto "
    "(?<!final.)price_tax$ without_(?:tax|vat) no_?vat used$ eco$ gift_?wrap tooltip"
)
UNRELATED_SECTION_NAME = _compile_keywords(
    "related recommend reco$ similar upsell up_sell crosssell cross_sell also$ carousel slider swiper "
    "slick owl$ sponsor accessor recent viewed bundle together fbt$ sims$ suggest bestsell popular other "
    "more_products comparison minicart mini_cart mini_basket nav$ navbar navigation menu megamenu footer "
    "modal popup popover banner review comment newsletter advert ads$ filter"
)
BUY_BUTTON_NAME = re.compile(r"add ?(?:to|2)? ?(?:cart|basket|bag)\b|\bbuy ?(?:now|button|btn)")
HIDDEN_NAME = re.compile(r"(?:^|[\s_-])(?<!overflow-)(?:hidden|hide|d-none)(?:\s|$)")

# Matched against the lower-case text just before or after an amount.
FORMER_PRICE_LABEL = _compile_keywords(
    r"was$ rrp$ r\.r\.p msrp$ m\.?r\.?p list_price regular reg$ original retail compare previous before$ "
    "old_price uvp$ statt$ vorher bisher avant$ au_lieu conseill antes$ pvp$ listino anziché invece "
    r"adviesprijs prp$ stará redna ord\. старая value$ worth$"
)
SECONDARY_AMOUNT_LABEL = _compile_keywords(
    "sav(?:e|ing) off$ discount shipping deliver postage over$ above$ orders?$ spend minimum under$ "
    "up_to month mo$ week instal payments?$ financ credit deposit coupon voucher cashback warranty "
    "for_(?:both|all)$ protection approx subtotal fee$ "
    "versand spar ersparnis rabatt monat ab_einem livraison économi "
    "mois$ dont$ envío ahorr cuota mes$ spedizion risparmi sconto mese$ frete parcela verzend bezorg "
    "korting dostaw rat[ay]$ livrare economis доставк скидк эконом frakt prihran popust ušted dostav "
    r"kargo used$ gebraucht occasion usato usado ex(?:cl\w*|c)?\.?_(?:vat|tax|btw|gst|moms) "
    "without_(?:vat|tax) netto ohne_mwst ht$ hors_tax sin_iva iva_esclusa br?ez_(?:dph|ddv|pdv|vat) "
    "f[aă]r[aă]_tva без_ндс"
)
SECONDARY_AMOUNT_CJK_LABEL = re.compile(
    "送料|運費|运费|免運|包邮|滿|满|省|折|原[價价]|市價|定価|參考|参考|税抜|税別|배송|적립|정가"
)
PRICE_LABEL = re.compile(
    r"price|preis|prix|precio|prezzo|preço|prijs|\bpris|\bcena|cijena|\bpre[tț]\b|цена|fiyat|\bnow\b|"
    r"\bonly\b|価格|價|价|판매가"
)
PER_UNIT = re.compile(
    r"\W{0,3}(?:/|per |pro |par |je |al |x )\s*\d*\s*(?:k?g|m?l|oz|fl|lb|count|mo|month|week|wk|mese|mois|"
    r"monat|litre|liter)\b"
)

BUY_BUTTON_LABEL = _compile_keywords(
    r"add_to_(?:\w+_){0,2}(?:cart|basket|bag|trolley) buy$ addtocart add-to-cart "
    "in_den_(?:waren|einkaufs) kaufen ajouter_au_panier acheter añadir_a comprar agregar_al aggiungi_al "
    "acquista in_winkel bestel do_koszyka kup$ do_košíku koupit v_košarico u_košaric kupi "
    "adaug[aă]_[iî]n kosárba sepete köp$ kjøp læg_i lägg_i в_корзину купить"
)
BUY_BUTTON_CJK_LABEL = re.compile("カートに|購入|加入購物車|加入购物车|購買|购买|장바구니|구매")
# The entire heading of a login, contact or error page, to which shops redirect visitors.
NON_PRODUCT_HEADING = re.compile(
    r"(?i)\W*(?:(?:customer |please )?(?:log|sign)[ -]?(?:in|on|up)|contact(?: us)?"
    r"|(?:create (?:an? )?(?:new )?|my |your )account"
    r"|(?:404\W*)?(?:page |product |item )?not found|404|anmelden|connexion|iniciar sesión)\W*"
)
RECOMMENDATIONS_HEADING = _compile_keywords(
    "related similar recommend you_(?:may|might) also_(?:bought|viewed|like) bought_together recently_viewed "
    "more_(?:from|like) ähnliche kunden_kauften similaires vous_aimerez relacionados correlati podobn похожие"
)
STOCK_NAME = re.compile(r"availab|stock")
SOLD_OUT = re.compile(
    "out of stock|sold out|currently unavailable|no longer available|temporarily unavailable|"
    "listing (?:has|was) ended|nicht (?:mehr )?(?:verfügbar|lieferbar|auf lager)|ausverkauft|"
    "rupture de stock|épuisé|indisponible|agotado|no disponible|sin stock|esaurito|non disponibile|"
    "esgotado|indisponível|uitverkocht|niet (?:meer )?leverbaar|niedostępny|vyprodáno|stoc epuizat|"
    "tükendi|slut i lager|нет в наличии|在庫切れ|売り切れ|售完|缺貨|缺货|품절"
)
IN_STOCK = re.compile(
    r"\bin stock|auf lager|sofort lieferbar|en stock|disponibilità immediata|op voorraad|skladem|"
    "в наличии|在庫あり"
)
