"""Agent file parsing. Errors give the file, the line and a hint before any request is sent."""

import random

import pytest

from tests.support.agent_harness import render_listing
from tests.support.dependencies import ROOT
from theseus import InputError
from theseus.agents.loader import AgentLoader

URL_CONFIG = "url: https://example.org\n"
RECORDS_CONFIG = URL_CONFIG + "records: li\nfields:\n  id: a\n  price: b\n"

INVALID_CONFIGS = [
    ("", 1, "the file is empty"),
    ("- url: x", 1, "must be a mapping"),
    ("select: main", 1, "nothing to watch"),
    ("url: example.org", 1, "https://example.org/page"),
    (URL_CONFIG + "recods: li", 2, 'Did you mean "records"'),
    (URL_CONFIG + "URL: x", 2, 'Did you mean "url"'),
    (URL_CONFIG + "url: x", 2, "also set on line 1"),
    (URL_CONFIG + "select: #id", 2, "'#id'"),
    (URL_CONFIG + "select: div #id", 2, "'div #id'"),
    (URL_CONFIG + "fields:\n  price: #price\n", 3, "'#price'"),
    (URL_CONFIG + "select: [data-x]", 2, "single quotes"),
    (URL_CONFIG + "select: “main”", 2, "curly quotes"),
    ("```yaml\n" + URL_CONFIG + "```", 1, "Delete any ```"),
    (URL_CONFIG + "select:", 2, "is empty"),
    (URL_CONFIG + "records: 'li['", 2, "li["),
    (URL_CONFIG + "select: //a[", 2, "//a["),
    (URL_CONFIG + "cron: */5 * * * *", 2, "single quotes"),
    (URL_CONFIG + "headers:\n\tA: b", 3, "spaces instead of tabs"),
    (URL_CONFIG + "title: 'open\nselect: a\n", 2, "not valid YAML"),
    (URL_CONFIG + "headers:\n  A: b\n  Key: ${NOT_SET_ANYWHERE}", 4, "${NOT_SET_ANYWHERE} is not set"),
    (URL_CONFIG + "form: {version: 1.10}", 2, "single quotes"),
    (URL_CONFIG + "form: {a: b}\njson: {}", 3, "one body"),
    (URL_CONFIG + "notify:\n  - https://example.org/hook\n  - nonsense://x", 4, "nonsense"),
    (URL_CONFIG + "every: 5", 2, "a unit"),
    (URL_CONFIG + "max_pages: 0", 2, "out of range"),
    (URL_CONFIG + "max_size: big", 2, "200MB"),
    (URL_CONFIG + "alert_on: [new, chnaged]", 2, 'Did you mean "changed"'),
    (URL_CONFIG + "urls_file: absent.txt", 2, "there is no file"),
    (URL_CONFIG + "next: a\ncrawl: true", 3, "Keep one"),
    (URL_CONFIG + "inputs: {a: 1}", 2, "plan: FILE"),
    (URL_CONFIG + "plan: p.yaml", 1, 'beside "plan"'),
    (URL_CONFIG + "extract: no_such_extractor", 2, "no extractor"),
    (RECORDS_CONFIG + "  size: {select: i, type: flaot}", 6, "must be one of"),
    (RECORDS_CONFIG + "  size: {selector: i}", 6, 'Did you mean "select"'),
    (RECORDS_CONFIG + '  size: {select: i, pattern: "\\d+"}', 6, "single quotes"),
    (RECORDS_CONFIG + "key: di", 6, "id"),
    (RECORDS_CONFIG + "where: prise < 5", 6, 'Did you mean "price"'),
    (RECORDS_CONFIG + "where: price <", 6, "column"),
    (RECORDS_CONFIG + "where: __import__('os')", 6, "__import__"),
    (RECORDS_CONFIG + "where: previous.price < 5", 6, "alert_if"),
    (RECORDS_CONFIG + "alert_if: price < previous.price", 6, "needs a key"),
    (RECORDS_CONFIG + "details:\n  url: link\n  fields: {a: b}", 7, '"link"'),
    (RECORDS_CONFIG + "details:\n  url: id\n  fields:\n    price: b", 9, "also a field"),
    (RECORDS_CONFIG + "details:\n  url: id", 6, 'needs "fields"'),
]


@pytest.mark.parametrize(("text", "line", "expected_message"), INVALID_CONFIGS)
def test_invalid_config_error_gives_line_and_hint(tmp_path, text, line, expected_message):
    with pytest.raises(InputError) as exc_info:
        AgentLoader(tmp_path).parse(text, tmp_path / "shop.yaml")
    assert str(exc_info.value).startswith(f"{tmp_path / 'shop.yaml'}:{line}: ")
    assert expected_message in str(exc_info.value)


def test_form_values_are_sent_verbatim(watch, site):
    watch.path.write_text(
        f"url: {site.url('/')}\nform: {{zip: 01234, on: no, day: 2026-01-02, all: true, n: [1, 2]}}"
    )
    watch.run_check("text")
    assert site.requests[0].body == b"zip=01234&on=no&day=2026-01-02&all=true&n=1&n=2"


def test_unquoted_no_break_spaces_are_normalized(tmp_path):
    config_text = (RECORDS_CONFIG + "  name: div a\n").replace(" ", "\u00a0") + "title: 'a\u00a0b'"
    config = AgentLoader(tmp_path).parse(config_text, tmp_path / "shop.yaml").config
    assert (config.fields["name"], config.title) == ("div a", "a\u00a0b")


def test_get_form_is_appended_to_query_string(watch, site):
    watch.write_agent_config({}, url=site.url("/?a=1"), form={"q": "x y"}, method="GET")
    watch.run_check("text")
    assert (site.requests[0].method, site.requests[0].target) == ("GET", "/?a=1&q=x+y")


def test_files_with_bom_and_crlf_are_accepted(watch, site, tmp_path):
    def write_with_bom_and_crlf(path, text):
        path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())

    site.set_response("*", render_listing("a"))
    write_with_bom_and_crlf(
        watch.path,
        "\nurls_file: список.txt\n\nrecords: li \nfields:\n  имя: .name\nheaders:\n  X-Key: ${KEY}\n",
    )
    write_with_bom_and_crlf(
        watch.path.with_name("список.txt"),
        f'{site.url("/1")} \n\n# a comment\n"{site.url("/a,b")}"\n{site.url("/1")}',
    )
    write_with_bom_and_crlf(tmp_path / ".env", "KEY=open-sesame\n\n")
    watch.run_check()
    assert watch.get_stored_records() == [{"имя": "Item a"}] * 2
    assert {(request.path, request.headers["X-Key"]) for request in site.requests} == {
        ("/1", "open-sesame"),
        ("/a,b", "open-sesame"),
    }


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("urls.txt", b"https://example.org\n\nexample.org\n", "urls.txt:3: "),
        ("urls.txt", "https://example.org".encode("utf-16"), "not UTF-8"),
        (".env", b"A=1\n\nKEY='open\n", ".env:3: "),
        ("theseus.yaml", b"defaults:\n  every: 5\n", "theseus.yaml:2: "),
        ("theseus.yaml", b"defaults:\n  url: https://example.org\n", "cannot be shared"),
    ],
)
def test_error_in_referenced_file_names_that_file(tmp_path, name, content, expected_message):
    (tmp_path / "urls.txt").write_text("https://example.org")
    (tmp_path / ".env").write_text("KEY=1")
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=expected_message):
        AgentLoader(tmp_path).parse("urls_file: urls.txt\nheaders: {A: '${KEY}'}", tmp_path / "shop.yaml")


def test_agent_keys_override_tags_and_tags_override_defaults(tmp_path):
    (tmp_path / "theseus.yaml").write_text(
        "defaults: {every: 2h, retries: 5, timeout: 9}\ntags:\n  nightly: {cron: '0 3 * * *', retries: 1}\n"
    )
    config = (
        AgentLoader(tmp_path)
        .parse(URL_CONFIG + "tags: [nightly, label]\ntimeout: 3", tmp_path / "a.yaml")
        .config
    )
    assert (config.every, config.cron, config.retries, config.timeout) == (None, "0 3 * * *", 1, 3)


def test_exponential_alias_expansion_is_rejected(tmp_path):
    nested_aliases = "".join(
        f"a{depth + 1}: &a{depth + 1} [{', '.join([f'*a{depth}'] * 10)}]\n" for depth in range(12)
    )
    with pytest.raises(InputError, match="aliases expand"):
        AgentLoader(tmp_path).parse("a0: &a0 x\n" + nested_aliases, tmp_path / "a.yaml")


SYNTAX_CHARACTERS = "\n :#-'\"[]{},&*!|>%@`?\t\\\0\x85\u2028é"
SYNTAX_TOKENS = [
    *("${X}", "${", "null", "true", "-1", "1e999", "9" * 400, "0.0"),
    *("---\n", "<<: ", "\n  ", "{page}", "//", "$.", "::"),
]
CONFIG_KEYS = [
    *("url", "urls", "urls_file", "form", "json", "next", "key", "where", "select", "ignore", "details"),
    *("max_size", "verify", "timeout", "tags", "crawl", "sitemap", "plan", "login", "encoding", "extract"),
    *("keep", "proxy", "allow_empty"),
]
FUZZ_FRAGMENTS = [*SYNTAX_CHARACTERS, *SYNTAX_TOKENS, *(f"\n{key}: " for key in CONFIG_KEYS)]


def mutate_text(rng, text):
    """Return `text` with random fragments inserted or substituted at one to four offsets."""
    for _ in range(rng.randint(1, 4)):
        offset = rng.randrange(len(text) + 1)
        if rng.random() < 0.5:
            offset = max(text.find("\n", offset), 0)
        insertion = "".join(rng.choices(FUZZ_FRAGMENTS, k=rng.randint(0, 3)))
        text = text[:offset] + insertion + text[offset + rng.choice((0, 0, 1, 5)) :]
    return text


def test_fuzzed_config_loads_or_raises_error_with_file(tmp_path):
    rng = random.Random(1)
    seed_texts = [
        (ROOT / "agents" / f"{name}.yaml").read_text("utf-8")
        for name in ("houses", "calfire", "rustsec-atom")
    ]
    loaded_count = 0
    for _ in range(1500):
        try:
            AgentLoader(tmp_path).parse(mutate_text(rng, rng.choice(seed_texts)), tmp_path / "a.yaml")
            loaded_count += 1
        except InputError as error:
            assert error.file
    assert loaded_count > 50
