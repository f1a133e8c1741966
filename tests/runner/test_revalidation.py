"""A server that answers 304 for a page that has changed."""

from tests.support.agent_harness import render_listing
from tests.support.site import MockResponse
from theseus.runner.page_cache import REVALIDATION_SECONDS


def serve_with_constant_validator(site, pages):
    def respond(request):
        if "If-Modified-Since" in request.headers:
            return MockResponse(status=304)
        headers = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
        return MockResponse(pages[-1], headers=headers)

    site.set_handler("/", respond)


def test_wrong_304_is_found_in_bounded_time_and_the_validator_is_distrusted(watch, site, clock):
    pages = [render_listing("a")]
    serve_with_constant_validator(site, pages)
    watch.write_agent_config()
    watch.run_check()
    pages.append(render_listing("ab"))
    assert watch.run_check() == []
    clock.advance(REVALIDATION_SECONDS)
    assert watch.run_check() == [("new", "b")]
    assert watch.run_check() == []
    pages.append(render_listing("abc"))
    assert watch.run_check() == [("new", "c")]


def test_correct_validator_stays_in_use_after_revalidation(watch, site, clock):
    serve_with_constant_validator(site, [render_listing("a")])
    watch.write_agent_config()
    watch.run_check()
    clock.advance(REVALIDATION_SECONDS)
    assert watch.run_check() + watch.run_check() == []
    assert ["If-Modified-Since" in request.headers for request in site.get_requests("/")] == [
        False,
        True,
        False,
        True,
    ]
