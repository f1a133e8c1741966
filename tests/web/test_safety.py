"""Authentication, CSRF protection, host validation, secret redaction and invalid input."""

import re
from html import unescape
from urllib.parse import quote

import pytest
from yarl import URL

from tests.support.serving import BEARER, TOKEN, start_server, wait_until, write_agent
from theseus.errors import InputError
from theseus.web import api, pages
from theseus.web.credentials import SESSION_SECONDS, Credentials, load_token
from theseus.web.redaction import hide_secrets, restore_secrets

ENDPOINTS = [*api.ENDPOINTS, *pages.ENDPOINTS]


async def get_status(client, method, path, **options):
    async with client.http.request(method, path, allow_redirects=False, **options) as response:
        return response.status


async def sign_in(client):
    async with client.http.post("/login", data={"token": TOKEN}, allow_redirects=False) as response:
        return response.headers["Set-Cookie"]


async def test_every_route_except_healthz_requires_the_token(shop):
    routes = [
        (endpoint.method, endpoint.path.format(name="offers", id=1, number=0)) for endpoint in ENDPOINTS
    ]
    for method, path in [*routes, ("GET", "/static/app.js"), ("GET", "/absent")]:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer "}):
            assert await get_status(shop, method, path, headers=headers) == (
                200 if path == "/healthz" else 401
            ), path


async def test_sign_in_link_creates_a_session_and_removes_the_token_from_the_url(shop):
    async with shop.http.get(f"/agents?q=a&token={TOKEN}", allow_redirects=False) as response:
        cookie = response.headers["Set-Cookie"]
        assert response.headers["Location"] == "/agents?q=a"
    assert "HttpOnly" in cookie and "SameSite=Lax" in cookie and TOKEN not in cookie
    session = {"Cookie": cookie.partition(";")[0]}
    assert await get_status(shop, "GET", "/agents", headers=session) == 200
    shop.service.clock.offset += SESSION_SECONDS + 1
    assert await get_status(shop, "GET", "/agents", headers=session) == 401
    for external_url in ("//other.example", "/\\other.example", "https://other.example", "/\t/other.example"):
        form = {"token": TOKEN, "next": external_url}
        async with shop.http.post("/login", data=form, allow_redirects=False) as response:
            assert response.headers["Location"] == "/"


async def test_mutation_requires_the_csrf_token_of_the_session(shop):
    session, other_session = [{"Cookie": (await sign_in(shop)).partition(";")[0]} for _ in range(2)]
    async with shop.http.get("/", headers=session) as response:
        csrf = {"X-CSRF-Token": re.search(r'data-csrf="(\w+)"', await response.text())[1]}
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        assert "unsafe" not in response.headers["Content-Security-Policy"]
    for headers in (session, other_session | csrf, session | csrf | {"Origin": "http://other.example"}):
        assert await get_status(shop, "POST", "/api/agents/offers/pause", headers=headers) == 403
    assert not (await shop.get("/api/agents/offers"))["paused"]
    assert (
        await get_status(
            shop, "POST", "/api/agents/offers/pause", headers=session | csrf | {"Origin": shop.url}
        )
        == 200
    )


async def test_unknown_host_names_are_rejected(tmp_path):
    async with start_server(tmp_path, public_url=URL("https://watch.example")) as client:
        expected_statuses = {
            "localhost:1": 200,
            "[::1]:1": 200,
            "watch.example": 200,
            "other.example": 403,
            "a:b:c": 403,
        }
        for host, expected_status in expected_statuses.items():
            assert await get_status(client, "GET", "/", headers=BEARER | {"Host": host}) == expected_status, (
                host
            )
        assert "Secure" in await sign_in(client)
        assert "https://watch.example/" in await client.get("/feed.atom")


async def test_feed_token_is_valid_only_for_its_feed(shop):
    feed = re.search(r'href="(/agents/offers/feed.atom\?token=(\w+))"', await shop.get("/agents/offers"))
    assert await get_status(shop, "GET", feed[1]) == 200
    for path in ("/feed.atom", "/agents/other/feed.atom", "/agents/offers", "/api/events"):
        assert await get_status(shop, "GET", f"{path}?token={feed[2]}") == 401
    assert await get_status(shop, "GET", "/api/events", headers={"Authorization": f"Bearer {feed[2]}"}) == 401


async def test_no_page_shows_a_secret(tmp_path, site):
    (tmp_path / ".env").write_text("KEY=planted-in-env\n", encoding="utf-8")
    site.set_handler("/", lambda request: f"<p>Visit {len(site.requests)} with {request.query['key']}</p>")
    site.set_response("*", status=410)
    text = (
        f"url: http://me:planted-password@{site.host}:{site.port}/?key=${{KEY}}\n"
        "headers: {X-Api-Key: planted-header}\n"
        f"notify: [{site.url('/planted-hook')}, 'json://{site.host}:{site.port}/planted-path']\n"
    )
    path = write_agent(tmp_path, "a", text)
    async with start_server(tmp_path) as client:
        await client.wait_for_runs(1)
        await client.run_checks_now()
        await wait_until(lambda: not client.service.workspace.reader.search.count_unindexed())
        for endpoint in ENDPOINTS:
            if endpoint.method == "GET":
                url = endpoint.path.format(name="a", id=1, number=0).replace("search", "search?q=visit")
                url = url.replace("export", "export?format=csv")
                async with client.http.get(url, headers=BEARER) as response:
                    assert response.status in (200, 404), url
                    assert "planted" not in await response.text(), url
        redacted_text = (await client.get("/api/agents/a/file"))["text"]
        await client.request_api("PUT", "/api/agents/a/file", text=redacted_text + "every: 2h\n")
        assert path.read_text(encoding="utf-8") == text + "every: 2h\n"


@pytest.mark.parametrize(
    "text",
    [
        "notify:\n  - mailto://me:planted@example.org\n  - url: tgram://1:planted/2  # mine\n",
        "notify: ['slack://planted/b']\n",
        "notify:\n- url: https://example.org\n  headers:\n    Authorization: Bearer planted\n",
        "login:\n  form: {user: me, password: planted}\n",
        "login:\n  form:\n    password: 'a, planted} b'\n",
        "login:\n  form:\n    password: a,planted}b\n",
        'browser:\n  steps:\n    - fill: {"#password": "planted"}\n',
        "cookies: {a: planted, b: '${B}'}\nbroken: [\n",
        "proxy: http://me:planted@proxy.example:3128\n",
        "urls:\n  - https://example.org/?page=1&api_key=planted\n",
    ],
)
def test_editor_hides_literal_secrets_and_restores_them(text):
    redacted_text, secrets_by_placeholder = hide_secrets(text, Credentials(TOKEN).get_placeholder)
    assert "planted" not in redacted_text
    assert restore_secrets(redacted_text, secrets_by_placeholder) == text
    with pytest.raises(InputError, match="secret in another file"):
        restore_secrets(redacted_text, {})


def test_editor_does_not_hide_other_values():
    text = (
        "url: https://example.org/a?b=c\nkey: id\nfields: {author: .by, token: .name}\nform: {author: me}\n"
        "headers: {Authorization: 'Bearer ${KEY}', X-Api-Key: '${KEY}'}\ncookies:\n  id: ${ID}\n"
        "notify:\n  - mailto://me:${PASSWORD}@example.org\n  - ${CHAT}\n"
    )
    assert hide_secrets(text, Credentials(TOKEN).get_placeholder) == (text, {})


async def test_unusual_parameter_values_cause_no_server_error(shop):
    unusual_values = ["0", "-1", "9" * 30, "\0", "é\"'%_\\", "[", "0001-01-01T00:00:00+23:00"]
    default_values = {"name": "offers", "id": 1, "number": 0, "q": "a"}
    for endpoint in ENDPOINTS:
        for parameter in endpoint.parameters if endpoint.method == "GET" else ():
            for value in unusual_values:
                values = default_values | {parameter.name: quote(value, safe="")}
                names = [candidate.name for candidate in endpoint.parameters if candidate.name in values]
                url = (
                    endpoint.path.format(**values)
                    + "?"
                    + "&".join(f"{name}={values[name]}" for name in names)
                )
                assert await get_status(shop, "GET", URL(url, encoded=True), headers=BEARER) < 500, url
    for body in (b"[]", b"{", b"\xff", b'{"text": 1}', b'{"text": "\\ud800"}', b'{"text":' + b"[" * 100_000):
        assert await get_status(shop, "POST", "/api/validate", data=body, headers=BEARER) == 400


async def test_links_escape_special_characters_in_agent_names(tmp_path, site):
    write_agent(tmp_path, "a {b} #1? 100% é<i>", f"url: {site.set_response('/', '<p>text</p>')}")
    async with start_server(tmp_path) as client:
        await client.wait_for_runs(1)
        link = unescape(re.search(r'class="name" href="([^"]+)"', await client.get("/agents"))[1])
        assert "é&lt;i&gt;</h1>" in await client.get(URL(link, encoded=True))


def test_token_is_generated_once_with_private_permissions(tmp_path, monkeypatch):
    monkeypatch.delenv("THESEUS_TOKEN", raising=False)
    token, is_new = load_token(tmp_path)
    assert is_new and len(token) >= 32
    assert load_token(tmp_path) == (token, False)
    assert (tmp_path / ".theseus" / "token").stat().st_mode & 0o077 == 0
    monkeypatch.setenv("THESEUS_TOKEN", "chosen")
    assert load_token(tmp_path) == ("chosen", False)
