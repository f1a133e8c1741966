"""Currency codes and the symbols that denote them."""

import re

from theseus.documents.text import make_word_set

CURRENCY_CODES = make_word_set(
    "AED ARS AUD BDT BGN BHD BRL BYN CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HRK HUF IDR ILS INR IRR "
    "ISK JOD JPY KES KRW KWD KZT LKR MAD MXN MYR NGN NOK NZD OMR PEN PHP PKR PLN QAR RON RSD RUB SAR SEK "
    "SGD THB TND TRY TWD UAH USD VND ZAR"
)
# The symbols under "" are shared by several currencies.
_SYMBOLS_BY_CODE = {
    "USD": "US$ U$S", "AUD": "A$ AU$", "CAD": "C$ CA$ CDN$", "NZD": "NZ$", "HKD": "HK$", "SGD": "S$",
    "TWD": "NT$", "BRL": "R$", "MXN": "MX$", "EUR": "€ euro euros eur", "GBP": "£ ￡", "JPY": "円",
    "CNY": "RMB", "KRW": "₩ 원", "INR": "₹", "RUB": "₽ руб рублей рубля р.", "UAH": "₴ грн", "PLN": "zł",
    "CZK": "Kč", "HUF": "Ft", "RON": "lei", "BGN": "лв", "TRY": "₺ TL", "ILS": "₪", "THB": "฿ บาท",
    "VND": "₫ đ VNĐ", "IDR": "Rp", "MYR": "RM", "PHP": "₱", "NGN": "₦", "KZT": "₸ тг тенге", "HRK": "kn",
    "BDT": "৳ Tk", "ZAR": "R", "CHF": "Fr. SFr", "KES": "KSh", "PEN": "S/", "RSD": "дин din", "AED": "د.إ",
    "SAR": "ر.س", "IRR": "تومان", "": "$ ＄ ¥ ￥ 元 kr Rs ₨ ريال ,- .- ,– .– :-",
}  # fmt: skip
CODE_BY_SYMBOL = {code.casefold(): code for code in CURRENCY_CODES} | {
    symbol.casefold(): code for code, symbols in _SYMBOLS_BY_CODE.items() for symbol in symbols.split()
}
# These currencies use a decimal comma, so "1.299" means 1299.
COMMA_DECIMAL_CURRENCIES = make_word_set(
    "ARS BGN BRL CLP COP CZK DKK EUR HRK HUF IDR ISK NOK PLN RON RSD RUB SEK TRY UAH VND"
)


def _build_symbol_alternation() -> str:
    # Codes match in upper case only, because "try", "pen" and "mad" are ordinary words.
    symbols = {
        variant
        for symbols in _SYMBOLS_BY_CODE.values()
        for symbol in symbols.split()
        for variant in (symbol, symbol.upper(), symbol.title())
    }
    longest_first = sorted({*CURRENCY_CODES, *symbols}, key=lambda symbol: (-len(symbol), symbol))
    return "|".join(map(re.escape, longest_first))


_LETTER = "[A-Za-zÀ-žА-я]"
CURRENCY_SYMBOL = re.compile(
    rf"[$€£¥₹₽₩₪₺₫฿]|(?:(?<!{_LETTER})|(?!{_LETTER}))(?:{_build_symbol_alternation()})"
    rf"(?:(?<!{_LETTER})|(?!{_LETTER}))"
)
