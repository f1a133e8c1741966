"""The state that all requests to the web application share."""

import asyncio
from dataclasses import dataclass, field

from aiohttp import web
from yarl import URL

from theseus.agents.loader import Agent
from theseus.documents import Document
from theseus.service import Service
from theseus.web.credentials import Credentials


@dataclass
class PagePreview:
    """A page that was fetched for the selector picker."""

    document: Document
    agent: Agent
    """The unsaved agent that fetched the page."""
    asset_indexes: dict[str, int] = field(default_factory=dict)
    """The URLs of the style sheets and images that the snapshot references, numbered in order."""


@dataclass(frozen=True)
class AppState:
    service: Service
    credentials: Credentials
    public_url: URL | None
    previews: dict[str, PagePreview] = field(default_factory=dict)
    """Keyed by preview id, oldest first."""
    file_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held while an agent file is created or replaced."""


APP_STATE = web.AppKey("state", AppState)
