"""Sanitized snapshots of fetched pages.

Three independent measures stop a page's scripts: they are removed, the frame is sandboxed, and the content
security policy allows none. The browser contacts no other site: the picker's style sheets and images are
proxied here, under the network policy for links that an agent follows.
"""

import re
from collections.abc import Callable

from aiohttp import web

from theseus.documents import Document, extract_visible_text
from theseus.documents.html import HtmlTree
from theseus.documents.links import make_url_resolver, normalize_page_url
from theseus.web.api.previews import get_preview
from theseus.web.routing import Id, NotFoundError, RequestContext, RouteTable
from theseus.workspace.agent_creation import fetch_page_asset
from theseus.workspace.versions import load_version_document

routes = RouteTable()

MAX_ASSETS = 200

_REMOVED_ELEMENTS = (
    "script, meta, base, iframe, frame, object, embed, template, source, link:not([rel~=stylesheet i])"
)
_ACTIVE_ATTRIBUTE = re.compile(r"on.*|srcset|srcdoc|(form)?action|ping|integrity|crossorigin|xlink:href")
_ASSET_MEDIA_TYPE = re.compile(r"text/css|image/[\w.+-]+")


@routes("GET /previews/{id}")
def show_preview(ctx: RequestContext, id: str) -> web.Response:
    preview = get_preview(ctx, id)

    def register_asset(url: str) -> str:
        if url not in preview.asset_indexes and len(preview.asset_indexes) >= MAX_ASSETS:
            return ""
        return f"/previews/{id}/{preview.asset_indexes.setdefault(url, len(preview.asset_indexes))}"

    # Allow only this preview's URLs, so that the page cannot request other dashboard resources.
    origins = {ctx.origin, ctx.request.url.origin()}
    return _render_snapshot(
        preview.document, register_asset, " ".join(f"{origin}/previews/{id}/" for origin in origins)
    )


@routes("GET /previews/{id}/{number}")
async def get_preview_asset(ctx: RequestContext, id: str, number: Id) -> web.Response:
    preview = get_preview(ctx, id)
    for url in list(preview.asset_indexes)[number : number + 1]:
        page = await fetch_page_asset(url, preview.agent.access, ctx.workspace.fetcher)
        if media_type := _ASSET_MEDIA_TYPE.match(page.content_type.lower()):
            return web.Response(body=page.body, content_type=media_type[0], headers=_build_policy_headers(""))
    raise NotFoundError(f"the preview has no style sheet or image with the number {number}.")


@routes("GET /versions/{id}")
def show_stored_version(ctx: RequestContext, id: Id) -> web.Response:
    if document := load_version_document(ctx.reader, id):
        return _render_snapshot(document, lambda url: "", "")
    raise NotFoundError(f"there is no version {id}.")


def _render_snapshot(
    document: Document, rewrite_asset_url: Callable[[str], str], asset_sources: str
) -> web.Response:
    """Return `document` without active content. `asset_sources` is the CSP source list for its assets."""
    if document.format != "html":
        text = extract_visible_text(document) if document.format == "pdf" else document.text
        return web.Response(text=text, headers=_build_policy_headers(""))
    # Parse again, because selectors are evaluated on the document's tree, which must not be modified.
    tree = HtmlTree(document.utf8, document.url)
    resolve_url = make_url_resolver(tree.base_url)
    # Reverse order removes each descendant before its ancestor frees it.
    for node in reversed(tree.root.css(_REMOVED_ELEMENTS)):
        node.decompose()
    for node in tree.root.traverse():
        attributes = node.attributes
        for name in filter(_ACTIVE_ATTRIBUTE.fullmatch, attributes):
            del node.attrs[name]
        if node.tag == "img" or node.tag == "link":
            name = "src" if node.tag == "img" else "href"
            url = attributes.get("data-src") or attributes.get(name) or ""
            node.attrs[name] = url if url.startswith("data:") else rewrite_asset_url(resolve_url(url) or "")
        elif href := attributes.get("href"):
            node.attrs["href"] = normalize_page_url(resolve_url(href)) or "#"
    return web.Response(
        text=tree.parser.html, content_type="text/html", headers=_build_policy_headers(asset_sources)
    )


def _build_policy_headers(asset_sources: str) -> dict[str, str]:
    return {
        "Content-Security-Policy": (
            f"sandbox allow-same-origin; default-src 'none'; style-src 'unsafe-inline' {asset_sources}; "
            f"img-src data: {asset_sources}; font-src data:; form-action 'none'; base-uri 'none'; "
            "frame-ancestors 'self'"
        )
    }
