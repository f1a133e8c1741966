"""The long-running service: scheduled checks, alert delivery, indexing and retention."""

from theseus.service.service import Service

__all__ = ["Service"]
