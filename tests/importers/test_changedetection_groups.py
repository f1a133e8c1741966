"""The settings that a watch of changedetection.io takes from its groups."""

import pytest

from tests.importers.test_changedetection import translate_watch

PROXIES = {"proxy": "no-proxy", "extra_proxies": [{"proxy_name": "vpn", "proxy_url": "http://vpn.example:1"}]}


def translate_member(importer, group, watch=None, **overrides):
    return translate_watch(importer, {"tags": ["g"], **(watch or {})}, tags={"g": group}, **overrides)


@pytest.mark.parametrize(
    ("mode", "own_hosts", "expected_hosts"),
    [
        ("fallback", [], ["group"]),
        ("fallback", ["watch"], ["watch"]),
        ("add", [], ["group"]),
        ("add", ["watch"], ["watch", "group"]),
        ("replace", ["watch"], ["group"]),
        ("off", [], ["system"]),
    ],
)
def test_notification_modes(importer, mode, own_hosts, expected_hosts):
    translate_member(
        importer,
        {"notification_group_mode": mode, "notification_urls": ["json://group.example"]},
        {"notification_urls": [f"json://{host}.example" for host in own_hosts]},
        application={"notification_urls": ["json://system.example"]},
    )
    secrets = (importer.root / ".env").read_text(encoding="utf-8")
    assert [host for host in ("watch", "group", "system") if f"{host}.example" in secrets] == expected_hosts


@pytest.mark.parametrize(
    ("mode", "own_proxy", "has_proxy"),
    [
        ("replace", "no-proxy", True),
        ("fallback", None, True),
        ("fallback", "no-proxy", False),
        ("off", None, False),
    ],
)
def test_proxy_modes(importer, mode, own_proxy, has_proxy):
    group = {"proxy": "ui-0vpn", "proxy_group_mode": mode}
    settings, notes = translate_member(importer, group, {"proxy": own_proxy}, requests=PROXIES)
    assert (settings, notes) == ({"proxy": "http://vpn.example:1"} if has_proxy else {}, [])


def test_group_that_matches_the_url_sets_schedule_and_price_mode(importer):
    group = {
        "url_match_pattern": "*/other*, */page",
        "time_between_check": {"minutes": 5},
        "time_between_check_group_mode": "fallback",
        "processor": "restock_diff",
        "processor_group_mode": "replace",
        "include_filters": ["#used"],
    }
    settings, notes = translate_member(importer, group, {"tags": []})
    assert (settings["every"], settings["records"], notes) == ("5m", "product", [])
    assert settings["fields"] == {"price": {"select": "#used", "type": "price"}}


@pytest.mark.parametrize(
    ("groups", "expected_note"),
    [
        ([{"headers_group_mode": "replace"}], "tag.headers_group_mode"),
        ([{"proxy": proxy, "proxy_group_mode": "replace"} for proxy in ("no-proxy", "ui-0vpn")], "tag.proxy"),
        ([{"fetch_backend": "extra_browser_a", "fetch_backend_group_mode": "replace"}], "fetch_backend"),
    ],
)
def test_untranslatable_group_setting_pauses_the_agent(importer, groups, expected_note):
    tags = {f"g{index}": group for index, group in enumerate(groups)}
    settings, notes = translate_watch(importer, {"tags": list(tags)}, tags=tags, requests=PROXIES)
    assert (settings["paused"], notes) == (True, [expected_note])
