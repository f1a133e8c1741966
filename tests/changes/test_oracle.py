"""Conditional requests, cached parse results, prefetching and skipped details match a naive monitor."""

import random
import zlib

import pytest

from tests.support.agent_harness import render_listing
from tests.support.site import MockResponse

PAGE_SIZE = 3


def compute_expected_events(old_prices, new_prices):
    matching_before, matching_after = (
        {id: price for id, price in prices.items() if price < 50} for prices in (old_prices, new_prices)
    )
    return sorted(
        [("new", id) for id in matching_after.keys() - matching_before.keys()]
        + [("removed", id) for id in matching_before.keys() - matching_after.keys()]
        + [
            ("changed", id)
            for id in matching_after.keys() & matching_before.keys()
            if old_prices[id] != new_prices[id]
        ]
    )


@pytest.mark.parametrize("seed", range(6))
def test_random_site_changes_match_naive_events(watch, site, seed):
    rng = random.Random(seed)
    prices = {f"i{index}": rng.randrange(100) for index in range(8)}
    is_paginated, has_etags = seed % 3 > 0, seed % 2
    html_comment = ""

    def handle_request(request):
        if request.path.startswith("/item/"):
            return f"<p>{prices[request.path[6:]] * 2}</p>"
        offset, page_size = int(request.query.get("from", 0)), PAGE_SIZE if is_paginated else 99
        next_url = f"/?from={offset + page_size}" if offset + page_size < len(prices) else None
        body = (
            render_listing(dict(list(prices.items())[offset : offset + page_size]), next=next_url)
            + html_comment
        )
        return MockResponse(body, etag=f'"{zlib.crc32(body.encode())}"' if has_etags else None)

    site.set_handler("*", handle_request)
    details = {"url": "/item/{id}", "fields": {"double": {"select": "p", "type": "int"}}}
    watch.write_agent_config(where="price < 50", details=details, next="a.next" if is_paginated else None)
    watch.run_check()
    for step in range(15):
        old_prices = dict(prices)
        for _ in range(rng.choice((0, 0, 1, 3))):
            action, id = rng.random(), rng.choice(list(prices))
            if action < 0.3:
                prices[id] = rng.randrange(100)
            elif action < 0.5 and len(prices) > 5:
                del prices[id]
            elif action < 0.7 and len(prices) < 9:
                prices[f"n{step}"] = rng.randrange(100)
            elif action < 0.85:
                prices[id] = prices.pop(id)
            else:
                html_comment = f"<!-- {step} -->"
        assert sorted(watch.run_check()) == compute_expected_events(old_prices, prices)
        assert {record["id"]: record["double"] for record in watch.get_stored_records()} == {
            id: price * 2 for id, price in prices.items() if price < 50
        }
