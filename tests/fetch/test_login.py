import asyncio
import threading
from urllib.parse import parse_qsl

import pytest

from tests.support.members import LOGIN_FORM, LoginSite
from tests.support.site import MockResponse, make_redirect
from theseus.errors import InputError
from theseus.fetch import Access, FetchError, Login, Request

OFFERS_BODY = b"<a class=logout href=/logout>Log out</a> Offers"


@pytest.fixture
def login_site(site):
    login_site = LoginSite(site)
    login_site.add_protected_page("/offers", OFFERS_BODY)
    return login_site


@pytest.fixture
def make_login_access(site, make_access):
    def build_access(url=None, form=None, extra_urls=(), **login):
        form = form or {"user": "me", "password": "correct horse"}
        return make_access(extra_urls, login=Login(url or site.url("/login"), form, **login))

    return build_access


@pytest.fixture
def run_check(site, fetcher, make_login_access):
    async def fetch_offers(login_state=None, access=None):
        session = fetcher.visit(access or make_login_access(), login_state)
        try:
            page = await session.fetch(Request(site.url("/offers")))
        finally:
            await session.close()
        return page.body, session.login_state

    return fetch_offers


async def test_login_runs_once_and_state_is_reused(site, login_site, run_check):
    body, login_state = await run_check()
    assert site.get_requests("/session")[0].form == {
        "token": "t0",
        "do": "in",
        "user": "me",
        "password": "correct horse",
    }
    assert site.get_requests("/session")[0].headers["Referer"] == site.url("/login")
    assert await run_check(login_state) == (body, login_state) == (OFFERS_BODY, login_state)
    assert login_site.login_count == 1
    assert b"horse" not in login_state


@pytest.mark.parametrize(
    "unauthenticated_response",
    [
        make_redirect("/login?next=/offers"),
        make_redirect("/welcome"),
        MockResponse(status=401),
        MockResponse(status=403),
        MockResponse(status=404),
        MockResponse(LOGIN_FORM),
        MockResponse('Please <a href="/login?next=offers">sign in</a>'),
    ],
)
async def test_expired_session_is_renewed_for_each_logout_response(
    login_site, run_check, unauthenticated_response
):
    login_site.unauthenticated_response = unauthenticated_response
    _, login_state = await run_check()
    login_site.sessions.clear()
    body, login_state = await run_check(login_state)
    assert (body, (await run_check(login_state))[0], login_site.login_count) == (OFFERS_BODY, OFFERS_BODY, 2)


async def test_logged_in_selector_detects_expiry(login_site, run_check, make_login_access):
    login_site.unauthenticated_response = MockResponse("No offers today")
    selector_access = make_login_access(logged_in="a.logout")
    _, login_state = await run_check(access=selector_access)
    login_site.sessions.clear()
    assert (await run_check(login_state, selector_access))[0] == OFFERS_BODY
    login_site.password = "changed"
    with pytest.raises(FetchError, match="not logged in"):
        await run_check(access=selector_access)


async def test_concurrent_requests_renew_expired_session_once(site, login_site, fetcher, make_login_access):
    session = fetcher.visit(make_login_access())
    await session.fetch(Request(site.url("/offers")))
    login_site.sessions.clear()
    detail_requests = [Request(login_site.add_protected_page(f"/{number}", "detail")) for number in range(10)]
    pages = await asyncio.gather(
        *(session.fetch(request, is_followed_link=True) for request in detail_requests)
    )
    assert ({page.body for page in pages}, login_site.login_count) == ({b"detail"}, 2)


async def test_late_response_does_not_overwrite_new_session_cookies(
    site, login_site, fetcher, make_login_access
):
    session, login_renewed = fetcher.visit(make_login_access()), threading.Event()
    await session.fetch(Request(site.url("/offers")))
    login_site.sessions.clear()
    unauthorized_response = MockResponse(status=401, headers={"Set-Cookie": "session=anonymous"})
    site.set_handler(
        "/slow",
        lambda request: (
            "detail"
            if request.cookies["session"] in login_site.sessions
            else login_renewed.wait(20) and unauthorized_response
        ),
    )
    slow_task = asyncio.create_task(session.fetch(Request(site.url("/slow"))))
    await session.fetch(Request(site.url("/offers")))
    login_renewed.set()
    assert ((await slow_task).body, login_site.login_count) == (b"detail", 2)


async def test_rejected_login_is_detected_by_new_login_link(site, login_site, run_check):
    _, login_state = await run_check()
    login_site.sessions.clear()
    login_site.unauthenticated_response = MockResponse('No offers. <a href="/login">Sign in</a>')
    site.set_response("/session", make_redirect("/welcome"))
    with pytest.raises(FetchError, match="now links to the login page"):
        await run_check(login_state)


async def test_forbidden_pages_cause_only_one_relogin(site, login_site, fetcher, make_login_access):
    session = fetcher.visit(make_login_access())
    await session.fetch(Request(site.url("/offers")))
    for number in range(5):
        with pytest.raises(FetchError, match="403"):
            await session.fetch(Request(site.set_response(f"/{number}", status=403)), is_followed_link=True)
    assert login_site.login_count == 2


async def test_concurrent_checks_share_login_and_login_failure(login_site, run_check, make_login_access):
    shared_access = make_login_access()
    await asyncio.gather(*(run_check(access=shared_access) for _ in range(10)))
    login_site.password = "changed"
    errors = await asyncio.gather(
        *(run_check(access=shared_access) for _ in range(10)), return_exceptions=True
    )
    assert all("could not log in" in str(error) and "horse" not in str(error) for error in errors)
    login_site.password = "correct horse"
    assert ((await run_check(access=shared_access))[0], login_site.login_count) == (OFFERS_BODY, 3)


async def test_changed_credentials_invalidate_login_state(login_site, run_check, make_login_access):
    _, login_state = await run_check()
    await run_check(
        login_state, make_login_access(url=None, form={"user": "you", "password": "correct horse"})
    )
    assert login_site.login_count == 2


async def test_missing_input_error_lists_available_inputs(login_site, run_check, make_login_access):
    with pytest.raises(
        FetchError, match=r"inputs login, password\. Its inputs are: again, password, q, user"
    ):
        await run_check(access=make_login_access(form={"login": "me", "password": "x"}))


async def test_cross_origin_form_requires_submit_to(site, other_site, run_check, make_login_access):
    site.set_response(
        "/login", LOGIN_FORM.replace("/session", other_site.set_response("/session", "Welcome"))
    )
    site.set_response("/offers", OFFERS_BODY)
    with pytest.raises(FetchError, match=r"set login\.submit_to"):
        await run_check()
    assert other_site.requests == []
    await run_check(access=make_login_access(submit_to=other_site.origin))
    assert other_site.requests[0].form["user"] == "me"


async def test_form_submission_includes_browser_defaults(site, run_check, make_login_access):
    page = """<meta charset=windows-1251><base href="/app/"><form id=f action=enter>
        <input name=user value=old><input type=checkbox name=stay checked><input type=checkbox name=spam>
        <input name=off disabled><input type=radio name=r value=1><input type=radio name=r value=2 checked>
        <select name=realm><option>a<option value=b selected>B</select><textarea name=note>hi</textarea>
        <input type=submit name=go value=Go><input type=submit name=cancel></form>
        <input form=f name=password>"""
    site.set_response("/login", page.encode())
    site.set_response("*", OFFERS_BODY)
    await run_check(access=make_login_access(form={"user": "я", "password": "p&q"}))
    submitted_fields = dict(parse_qsl(site.get_requests("/app/enter")[0].body.decode(), encoding="cp1251"))
    assert submitted_fields == {
        "stay": "on",
        "r": "2",
        "realm": "b",
        "note": "hi",
        "go": "Go",
        "user": "я",
        "password": "p&q",
    }


async def test_deeply_nested_login_page_is_rejected(site, run_check):
    site.set_response("/login", "<div>" * 200_000)
    with pytest.raises(FetchError, match="nests"):
        await run_check()


async def test_form_inside_table_is_submitted(site, run_check):
    site.set_response(
        "/login", "<table><form action=/in><tr><td><input name=user><input name=password></form></table>"
    )
    site.set_response("*", OFFERS_BODY)
    await run_check()
    assert site.get_requests("/in")[0].form["user"] == "me"


@pytest.mark.parametrize(
    ("login", "key"),
    [
        (Login("login", {"a": "b"}), "url"),
        (Login("https://a.example", {}), "form"),
        (Login("https://a.example", {"a": "b"}, logged_in="a["), "logged_in"),
    ],
)
def test_invalid_login_settings_raise_input_error(login, key):
    with pytest.raises(InputError) as exc_info:
        Access(login=login)
    assert exc_info.value.key_path == ("login", key)
