"""Tell the main content of an HTML page from its boilerplate."""

from theseus.documents.main_content.classifier import MainContent

__all__ = ["MainContent"]
