import random
from base64 import b64encode

import pytest
from msgspec import msgpack

from tests.support.agents import load_agent
from theseus.config.credentials import find_credentials, find_url_credentials, redact_url_credentials
from theseus.config.secret_mask import MAX_SEARCHED_VALUES, SecretMask

PIN_MASK = SecretMask({"PIN": "48213", "PAGE": "2", "ZIP": "90210"}, parameters={"ZIP": ["area"]})


@pytest.mark.parametrize(
    "template",
    [
        "https://a.example/?api_key={}&page=2",
        "https://a.example/?page=2&accessToken={}",
        "https://a.example/#access_token={}",
        "https://a.example/;jsessionid={}",
        "https://a.example/?key={}",
        "https://a.example/?user%5Bpassword%5D={}",
        "https://a.example/?to=https://b.example/?token={}",
        "https://{}@a.example/",
        "https://me:{}@a.example/",
    ],
)
def test_urls_lose_their_credentials_and_stay_distinct(template):
    first, second = (
        redact_url_credentials(template.format(value), mark_passwords=True)
        for value in ("x7Kq2mP9", "y8Lr3nQ0")
    )
    assert "x7Kq2mP9" not in first
    assert first != second
    assert redact_url_credentials(first) == first


@pytest.mark.parametrize(
    "query",
    [
        "key=price",
        "key=PROJ-1234",
        "session=2027",
        "author=jsmith1984x",
        "appid=730",
        "pageToken=CiAKGjBpNDd2",
        "token=${TOKEN}",
        "token={cursor}",
        "secret=true",
        "keyword=x7Kq2mP9",
        "passengers=12",
    ],
)
def test_ordinary_parameters_are_kept(query):
    assert redact_url_credentials(f"https://me@a.example/?{query}") == f"https://me@a.example/?{query}"


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("headers", {"Authorization": "Bearer swordfish", "Accept": "text/html"}),
        ("headers", {"X-Api-Key": "swordfish"}),
        ("headers", {"Cookie": "lang=english; sid=swordfish"}),
        ("cookies", {"PHPSESSID": "swordfish", "region": "europe"}),
        ("login", {"form": {"user": "maria", "Passwort": "swordfish"}}),
        ("json", {"auth": [{"client_secret": "swordfish"}], "query": "lamps"}),
        ("browser", {"steps": [{"fill": {"input[type=password]": "swordfish"}}]}),
        ("proxy", "http://me:swordfish@proxy.example"),
    ],
)
def test_credentials_are_found_in_settings(name, setting):
    assert [credential.value for credential in find_credentials(setting, name)] == ["swordfish"]


@pytest.mark.parametrize(
    "template",
    [
        '<a href="/next?pin={}&amp;page=2">',
        "/next?a=1&amp;code={}",
        "https://a.example/account/{}/statement",
        '<a href="/{}">',
        "/go?to=%2Fnext%3Fpin%3D{}",
        "Your PIN is {}.",
        '<input name="pin" value="{}">',
        "https://me:{}@a.example/",
    ],
)
def test_short_secret_is_masked_in_the_position_of_a_credential(template):
    assert PIN_MASK.redact(template.format("48213")) == template.format("${PIN}")


@pytest.mark.parametrize(
    "text",
    [
        "$48213",
        "48213",
        "48213.00",
        "?id=148213",
        "?pin=482130",
        "10/48213",
        "Beverly Hills 90210",
        "?page=2",
    ],
)
def test_short_value_in_ordinary_content_is_kept(text):
    assert PIN_MASK.redact(text) == text


def test_word_like_token_is_masked_only_as_that_parameter():
    mask = SecretMask({}, literals=find_url_credentials("https://a.example/?token=ethereum"))
    assert mask.redact("ethereum rose, see /coin/ethereum") == "ethereum rose, see /coin/ethereum"
    assert "ethereum" not in mask.redact("/chart?token=ethereum")


def test_mask_of_many_literals_equals_the_redaction_of_each_url():
    urls = [f"https://a.example/?token=t{number}x9Zq" for number in range(2 * MAX_SEARCHED_VALUES)]
    mask = SecretMask({}, literals=[literal for url in urls for literal in find_url_credentials(url)])
    assert mask.redact(urls) == list(map(redact_url_credentials, urls))


def test_every_form_of_masking_is_reversible():
    literals = find_url_credentials("/?api_key=k3y-v4lue&token=abc")
    mask = SecretMask({"PIN": "48213", "CITY": "Pasadena", "X": "HIDDEN"}, parameters={}, literals=literals)
    parts = ["48213", "Pasadena", "k3y-v4lue", "abc", "HIDDEN", "?pin=", "&token=", "/", " ", "1", "é", "$"]
    rng = random.Random(1)
    for _ in range(500):
        text = "".join(rng.choices(parts, k=8))
        redacted, binary = mask.redact(text), msgpack.encode([text, 255, b"\xff\xc1"])
        assert "Pasadena" not in redacted and "k3y-v4lue" not in redacted
        assert (mask.redact(redacted), mask.reveal({"a": [redacted]})) == (redacted, {"a": [text]})
        assert mask.restore_from_markers(mask.replace_with_markers(text.encode())) == text.encode()
        assert b"Pasadena" not in mask.seal(binary) and mask.unseal(mask.seal(binary)) == binary


def test_sealed_data_is_discarded_when_its_secret_changes():
    sealed = SecretMask({"KEY": "first-key"}).seal(b"\x01first-key\x02")
    assert SecretMask({"KEY": "other-key"}).unseal(sealed) is None


PASSWORDS = [f"hunter{number}" for number in range(1000, 3000)]


@pytest.mark.parametrize("parameter", ["password", "pass", "api_key", "client_secret"])
def test_reference_does_not_confirm_a_guessed_password(parameter):
    stored_urls = [redact_url_credentials(f"/?{parameter}={password}") for password in PASSWORDS]
    assert len(set(stored_urls)) <= 256


def test_reference_does_not_confirm_a_guessed_basic_authorization():
    headers = ["Basic " + b64encode(f"someone:{password}".encode()).decode() for password in PASSWORDS[:600]]
    masks = [
        SecretMask({}, literals=find_credentials({"Authorization": header}, "headers")) for header in headers
    ]
    assert len({name for mask in masks for name in mask.masked_names}) <= 2 * 256
    assert max(len(name) for mask in masks for name in mask.masked_names) <= len("HIDDEN_00_2")


def test_passwords_with_colliding_references_stay_distinct(tmp_path):
    urls = [f"https://a.example/?password={password}" for password in PASSWORDS[:90]]
    assert len(set(map(redact_url_credentials, urls))) < len(urls)
    (tmp_path / "a.yaml").write_text(f"urls: {urls}")
    agent = load_agent(tmp_path / "a.yaml")
    assert list(agent.start_urls.values()) == urls
    assert agent.mask.reveal(agent.mask.redact(urls)) == urls
    assert "hunter" not in str([*agent.start_urls, *agent.mask.redact(urls)])
