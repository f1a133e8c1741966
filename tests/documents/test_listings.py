"""Wrappers extract the same records from real page histories as an independent reference extractor."""

import json

import pytest

from tests.inference.sites import LISTINGS
from tests.support.dependencies import get_corpus_directory
from theseus.documents import Document, Wrapper

ORIGIN = "https://site.example"


def make_wrapper(expected, records):
    selectors = {"key": expected["key"], **expected["fields"]}
    if expected["kind"] != "json":
        selectors = {name: f"./{path}" for name, path in selectors.items()}
    return Wrapper(records=records, fields=selectors)


def read_snapshot(wrapper, directory, expected, step):
    body = (directory / step["snapshot"] / expected["file"]).read_bytes()
    records = wrapper.read(Document(body, "application/octet-stream", f"{ORIGIN}/page")).records
    if expected["kind"] != "json":
        # The reference records have "" for a missing field.
        records = [{name: value or "" for name, value in record.items()} for record in records]
    return {str(record.pop("key")).removeprefix(ORIGIN): record for record in records}


@pytest.mark.parametrize("name", LISTINGS)
def test_every_step_has_the_expected_changes(name):
    directory = get_corpus_directory(f"listing-{name}")
    expected = json.loads((directory / "expected.json").read_text(encoding="utf-8"))
    wrapper = make_wrapper(expected, expected["records"])
    first_step, *steps = expected["steps"]
    previous_records = read_snapshot(wrapper, directory, expected, first_step)
    assert {key: previous_records[key] for key in first_step["first_records"]} == first_step["first_records"]
    if "css" in expected:
        assert (
            read_snapshot(make_wrapper(expected, expected["css"]), directory, expected, first_step)
            == previous_records
        )
    for step in steps:
        current_records = read_snapshot(wrapper, directory, expected, step)
        assert len(current_records) == step["records"]
        assert sorted(current_records.keys() - previous_records.keys()) == sorted(step["added_keys"])
        assert sorted(previous_records.keys() - current_records.keys()) == sorted(step["removed_keys"])
        assert sorted(
            key
            for key in current_records.keys() & previous_records.keys()
            if current_records[key] != previous_records[key]
        ) == sorted(step["changed_keys"])
        previous_records = current_records
