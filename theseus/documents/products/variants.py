"""Find the offers for the variant that a product's URL requests."""

from urllib.parse import SplitResult, parse_qsl, urlsplit

from theseus.documents.links import make_url_resolver
from theseus.documents.products.structured_data import Offer


def find_requested_offers(offers: list[Offer], url: str) -> list[Offer]:
    """Return the `offers` that match `url` most specifically, or an empty list if it selects no variant."""
    requested, resolve = urlsplit(url), make_url_resolver(url)
    offer_urls = [
        [urlsplit(offer_url) for reference in offer.urls if (offer_url := resolve(reference))]
        for offer in offers
    ]
    has_variant_paths = len({urls[0].path for urls in offer_urls if urls}) > 1
    scores = [
        _score_offer(offer, urls, requested, has_variant_paths)
        for offer, urls in zip(offers, offer_urls, strict=True)
    ]
    best_score = max(scores, default=0)
    return [offer for offer, score in zip(offers, scores, strict=True) if score == best_score > 0]


def _score_offer(
    offer: Offer, urls: list[SplitResult], requested: SplitResult, has_variant_paths: bool
) -> int:
    """Return the number of parts of `requested` that match `offer`, or 0 if a parameter contradicts it."""
    requested_parameters = _parse_parameters(requested)
    parameters = {name: value for url in urls for name, value in _parse_parameters(url).items()}
    shared_names = parameters.keys() & requested_parameters.keys()
    if any(parameters[name] != requested_parameters[name] for name in shared_names):
        return 0
    # A short value such as "1" identifies a variant only together with its parameter's name.
    identifiers = {value.lower() for value in (*offer.skus, *parameters.values()) if len(value) > 2}
    other_values = {value for name, value in requested_parameters.items() if name not in shared_names}
    return (
        len(shared_names)
        + sum(requested_parameters.get(name) == value.lower() for name, value in offer.attributes.items())
        + bool(identifiers & {*other_values, requested.path.rstrip("/").rpartition("/")[2].lower()})
        + (has_variant_paths and any(url.path.rstrip("/") == requested.path.rstrip("/") for url in urls[:1]))
        + bool(requested.fragment and any(url.fragment == requested.fragment for url in urls))
    )


def _parse_parameters(url: SplitResult) -> dict[str, str]:
    return {name.lower(): value.lower() for name, value in parse_qsl(url.query)}
