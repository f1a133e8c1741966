"""`records: product`: extract a product's name, price and availability without selectors."""

from theseus.documents.products.extraction import extract_product

__all__ = ["extract_product"]
