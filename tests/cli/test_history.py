"""`theseus records`, `events` and `diff`, and the table and CSV output."""

import contextlib
import csv
import io

import pytest

from theseus.cli.output import print_csv
from theseus.cli.tables import print_table


def test_records_are_printed_as_table_json_or_csv(changed_demo):
    records = changed_demo("records", "houses", "--json").json
    assert len(records) == 5 and len(changed_demo("records", "houses", "--json", "--all").json) == 13
    rows = list(csv.DictReader(io.StringIO(changed_demo("records", "houses", "--csv").out)))
    assert rows == [{name: str(value) for name, value in record.items()} for record in records]
    lines = changed_demo("records", "houses", "--limit", "2").out.splitlines()
    assert lines[0].split() == list(records[0]) and lines[3] == "… and 3 more"


def test_csv_escapes_formulas_and_a_file_gets_a_byte_order_mark(tmp_path):
    formulas = ["=1+1", " +A1", "-2+3", "@SUM(A1)", "\t=1", "＝1"]
    records = [{"=name": text} for text in formulas] + [{"=name": -5, "extra": ["é"]}, {"=name": False}]
    with (tmp_path / "out.csv").open("w") as file, contextlib.redirect_stdout(file):
        print_csv(records)
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["'=name", "extra"],
            *([f"'{text}", ""] for text in formulas),
            ["-5", '["é"]'],
            ["false", ""],
        ]


def test_events_are_filtered_and_paginated_by_cursor(changed_demo):
    def list_event_ids(*arguments):
        return [event["id"] for event in changed_demo("events", "--json", *arguments).json]

    all_ids = list_event_ids()
    assert len(all_ids) == 6 and all_ids == sorted(all_ids)
    assert list_event_ids("--limit", "2") == all_ids[-2:]
    assert list_event_ids("--after", all_ids[0], "--limit", "2") == all_ids[1:3]
    assert list_event_ids("--since", "1h") == all_ids and list_event_ids("--until", "1h") == []
    assert (
        len(list_event_ids("houses")),
        len(list_event_ids("houses", "--all")),
        len(list_event_ids("--kind", "new", "--kind", "removed")),
    ) == (3, 4, 3)
    (row,) = csv.DictReader(io.StringIO(changed_demo("events", "houses", "--key", "101", "--csv").out))
    assert (row["previous.price"], row["record.price"]) == ("465000", "439000")
    assert "537 Mesa Rd (not reported)" in changed_demo("events", "--all").out


def test_diff_shows_the_last_change_or_any_two_versions(changed_demo):
    assert "within [-30-]{+14+} days" in changed_demo("diff", "terms").out
    old, new = (version["id"] for version in changed_demo("diff", "terms", "--list", "--json").json)
    assert "[-14-]{+30+}" in changed_demo("diff", "terms", new, old, "--whole").out
    (diff,) = changed_demo("diff", "terms", "--json").json
    assert {"kind": "added", "text": "14"} in diff["pieces"]
    assert changed_demo("diff", "terms", 9999).status == 2


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("columns", [30, 60, 200])
def test_table_fits_the_terminal_and_does_not_interpret_markup(monkeypatch, columns):
    from rich.text import Text

    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setenv("TERM", "xterm")
    with contextlib.redirect_stdout(FakeTerminal()) as terminal:
        print_table(
            ["name", "note", "price"], [["[/oops] 家", "word " * 5, 1250], ["b", "long words here", None]]
        )
    output = Text.from_ansi(terminal.getvalue())
    assert "[/oops] 家" in output.plain and "1250" in output.plain
    assert max(line.cell_len for line in output.split()) <= max(columns, 31)
