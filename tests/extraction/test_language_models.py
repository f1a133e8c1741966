"""The language model extractor, against a mock endpoint on loopback."""

import json
import re

import pytest

from tests.support.site import CONNECTION_RESET, MockResponse
from theseus import InputError
from theseus.extraction import ExtractorError, LanguageModel, language_model

COMPLETIONS_PATH = "/v1/chat/completions"
PROGRAM = "r(item, price) :- docs(d), llm(d, item, price)."


def make_completion(content, finish_reason="stop"):
    content = content if isinstance(content, str) else json.dumps({"records": content})
    return MockResponse(
        {"choices": [{"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}]}
    )


def respond_with_offers(request):
    offers = re.findall(r"(\w+) costs (\S+)", request.json["messages"][-1]["content"])
    return make_completion([{"item": item, "price": price} for item, price in offers])


@pytest.fixture
def retry_delays():
    return []


@pytest.fixture
def make_extractor(site, retry_delays):
    def build_extractor(*responses, **settings):
        pending_responses = list(responses)
        url = site.set_handler(
            COMPLETIONS_PATH,
            lambda request: pending_responses.pop(0) if pending_responses else respond_with_offers(request),
        )
        fields = {"item": "what is sold", "price": "its price"}
        settings = LanguageModel(url.removesuffix("/chat/completions"), "tiny", fields, **settings)
        return language_model(settings, retry_delays.append)

    return build_extractor


def test_request_contains_the_key_prompt_and_options(values, make_extractor, site):
    extractor = make_extractor(
        key="sk-secret", instructions="Shops only.", options={"temperature": None, "seed": 1}
    )
    assert values(PROGRAM, "Tea costs $3\n\nNothing.", extractor) == [("Tea", "$3")]
    request = min(
        site.get_requests(COMPLETIONS_PATH),
        key=lambda request: request.json["messages"][1]["content"] != "Tea costs $3",
    )
    system, user = request.json.pop("messages")
    assert request.headers["Authorization"] == "Bearer sk-secret"
    assert user == {"role": "user", "content": "Tea costs $3"}
    assert system["role"] == "system" and '"item": what is sold' in system["content"]
    assert system["content"].endswith("Shops only.")
    assert {name: value for name, value in request.json.items() if name != "messages"} == {
        "model": "tiny",
        "seed": 1,
        "response_format": {"type": "json_object"},
    }


def test_values_must_occur_in_the_text(values, make_extractor):
    records = """[
        {"item": "GREEN tea", "price": 3.50}, {"item": "Ann", "price": "500"}, {"item": "jam", "price": "$9"}
    ]"""
    response = make_completion(f'<think>{{hm}}</think>Here:\n```json\n{{"records": {records}}}\n```')
    page = "Green\ntea 3.50, Joanna's jam 1,500"
    assert values(PROGRAM, page, make_extractor(response)) == [("Green\ntea", "3.50"), ("jam", None)]


def test_each_distinct_paragraph_is_sent_once(values, make_extractor, site):
    extractor = make_extractor()
    values(PROGRAM, {"a": "Tea costs 3\n\nJam costs 4", "b": "Tea costs 3"}, extractor)
    assert values(PROGRAM, {"c": "Oil costs 9\n\nJam costs 4"}, extractor) == [("Oil", "9"), ("Jam", "4")]
    assert len(site.get_requests(COMPLETIONS_PATH)) == 3


def test_retries_back_off_and_obey_retry_after(values, make_extractor, retry_delays):
    responses = (
        MockResponse("busy", status=429, headers={"Retry-After": "7"}),
        CONNECTION_RESET,
        make_completion("no JSON"),
        MockResponse("", status=503),
    )
    assert values(PROGRAM, "Tea costs 3", make_extractor(*responses, retries=4)) == [("Tea", "3")]
    assert retry_delays == [7, 2, 4, 8]


@pytest.mark.parametrize(
    ("response", "message", "request_count"),
    [
        (MockResponse("down", status=500), r"HTTP 500: down \(tried 2 times\)", 2),
        (MockResponse("Incorrect key sk-secret", status=401), r"HTTP 401: Incorrect key \[key\]", 1),
        (MockResponse("", status=307, headers={"Location": COMPLETIONS_PATH}), "HTTP 307", 1),
        (make_completion('{"records": [', "length"), "cut off", 1),
        (MockResponse({"choices": []}), "not JSON of the form", 2),
    ],
)
def test_failures_name_the_cause_and_are_not_cached(
    values, make_extractor, site, response, message, request_count
):
    extractor = make_extractor(*[response] * request_count, retries=1, key="sk-secret")
    with pytest.raises(ExtractorError, match=f'"llm" .* failed on page.txt: .*{message}'):
        values(PROGRAM, "Tea costs 3", extractor)
    assert len(site.get_requests(COMPLETIONS_PATH)) == request_count
    assert values(PROGRAM, "Tea costs 3", extractor) == [("Tea", "3")]


def test_spent_budget_fails_the_run_and_the_next_run_resumes(values, make_extractor, site):
    pages, extractor = (
        {f"{index}": f"Item{index} costs {index}\n\n{'filler ' * 4000}" for index in range(4)},
        make_extractor(budget=2),
    )
    for expected_count in (2, 4):
        with pytest.raises(ExtractorError, match="budget of 2 texts is spent"):
            values(PROGRAM, pages, extractor, workers=2)
        assert len(site.get_requests(COMPLETIONS_PATH)) == expected_count
    assert len(values(PROGRAM, pages, extractor)) == 4
    assert len(site.get_requests(COMPLETIONS_PATH)) == 5


def test_key_in_a_rule_comes_from_the_environment_and_is_not_stored(values, site, monkeypatch, tmp_path):
    url = site.set_handler(COMPLETIONS_PATH, respond_with_offers)
    settings = f'endpoint="{url}", model="m", key="${{KEY}}"'
    program = f'r(p) :- docs(d), llm(d, "item; price: in dollars", _, p, {settings}).'
    for key in ("sk-first", "sk-second"):
        monkeypatch.setenv("KEY", key)
        assert values(program, "Tea costs 3") == ["3"]
    assert [request.headers["Authorization"] for request in site.get_requests(COMPLETIONS_PATH)] == [
        "Bearer sk-first"
    ]
    assert not any(b"sk-" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    "overrides",
    [{"endpoint": "localhost:1"}, {"endpoint": "http://me:pw@host/"}, {"fields": []}, {"key": "a\nb"}],
)
def test_invalid_settings_are_rejected(overrides):
    with pytest.raises(InputError) as raised:
        language_model(
            LanguageModel(**{"endpoint": "http://localhost/v1", "model": "m", "fields": ["a"]} | overrides)
        )
    assert raised.value.key_path == tuple(overrides)


@pytest.mark.parametrize(
    "refusal",
    [
        MockResponse({"choices": [{"message": {"content": None, "refusal": "No."}}]}),
        MockResponse({"error": {"code": "content_filter"}}, status=400),
    ],
)
def test_refused_text_does_not_fail_the_other_texts(values, make_extractor, refusal):
    assert values(PROGRAM, "Refused.\n\nTea costs $3", make_extractor(refusal, concurrency=1)) == [
        ("Tea", "$3")
    ]


def test_content_may_be_a_list_of_chunks(values, make_extractor):
    chunks = [{"type": "thinking"}, {"type": "text", "text": '{"records": [{"item": "Tea", "price": 3}]}'}]
    extractor = make_extractor(MockResponse({"choices": [{"message": {"content": chunks}}]}))
    assert values(PROGRAM, "Tea: 3", extractor) == [("Tea", "3")]


def test_any_server_error_is_retried_at_its_retry_after_date(values, make_extractor, retry_delays):
    headers = {"Date": "Mon, 04 Mar 2024 10:00:00 GMT", "Retry-After": "Mon, 04 Mar 2024 10:00:07 GMT"}
    assert values(PROGRAM, "Tea costs $3", make_extractor(MockResponse(status=529, headers=headers)))
    assert retry_delays == [7]


def test_rejected_default_option_is_omitted(values, make_extractor, site):
    extractor = make_extractor(MockResponse("'temperature' does not support 0", status=400), retries=0)
    assert values(PROGRAM, "Tea costs $3", extractor) == [("Tea", "$3")]
    assert ["temperature" in request.json for request in site.requests] == [True, False]


def test_refused_text_is_requested_again_by_the_next_run(values, make_extractor, site):
    extractor = make_extractor(MockResponse({"error": {"code": "content_filter"}}, status=400), concurrency=1)
    page = "Gin costs $9\n\nTea costs $3"
    assert values(PROGRAM, page, extractor) == [("Tea", "$3")]
    assert values(PROGRAM, page, extractor) == [("Gin", "$9"), ("Tea", "$3")]
    assert len(site.get_requests(COMPLETIONS_PATH)) == 3
