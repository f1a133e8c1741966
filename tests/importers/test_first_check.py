"""The first check of an imported agent reports what has changed since the other monitor's last snapshot."""

import brotli
import pytest

from tests.importers.test_changedetection import render_product, write_backup
from theseus import Workspace

PAGE = """<html><head><title>Shop</title></head><body><h1>Terms &amp; fees</h1>
<p>Refunds within <b>30</b> days.<br>Keep the re<i>ceipt</i>.</p>
<ol><li>Pack it</li><li>Post it</li></ol><ul><li><a href="/faq">Questions</a></li></ul>
<table><tr><td><p>Small</p><p>parcel</p></td><td><p>4 euros</p><p>each</p></td></tr></table>
<p style="display:none">Sold out</p><svg><text>Logo</text></svg><noscript>Enable scripts</noscript>
<h2>3. Ratings</h2><p><span>4</span><span>5</span> stars</p><ol><li><img src="a.png"></li></ol>
<p>Visitors: 7</p></body></html>"""
IMPORTED_TEXT = """Terms & fees

Refunds within 30 days.
Keep the re ceipt.

 1. Pack it
 2. Post it
  * [Questions](/faq)

Small   4 euros
parcel  each

Enable scripts
3. Ratings
4 5 stars
 1.
Visitors: 5
"""


def import_watch(importer, site, *, page=None, text=IMPORTED_TEXT, **settings):
    files = {"w/history.txt": "10,a.txt\n", "w/a.txt": text}
    if page:
        files["w/10.html.br"] = brotli.compress(page.encode())
    watch = {"url": site.url("/"), "content-type": "text/html", **settings}
    importer.run_import(write_backup(importer, watch, files=files))


def run_check(importer, site, page):
    site.set_response("/", page)
    with Workspace(importer.root) as workspace:
        return workspace.run()


@pytest.mark.parametrize("stored_page", [PAGE, None], ids=["page", "text"])
@pytest.mark.parametrize(
    ("old", "new", "expected_hunks"),
    [
        ("Visitors: 7", "Visitors: 8", []),
        ("<b>30</b>", "<b>300</b>", [("Refunds within 30 days.", "Refunds within 300 days.")]),
        ("<li>Post it</li>", "", [("Post it", "")]),
        ("</h1>", "</h1><p>No exchanges</p>", [("", "No exchanges")]),
    ],
)
def test_first_check_reports_only_changes_of_the_page(importer, site, stored_page, old, new, expected_hunks):
    import_watch(importer, site, page=stored_page, ignore_text=["Visitors"])
    page = PAGE.replace(old, new)
    events = run_check(importer, site, page)
    assert [(hunk["removed"], hunk["added"]) for event in events for hunk in event.diff] == expected_hunks
    assert run_check(importer, site, page) == []
    [event] = run_check(importer, site, page.replace("Pack it", "Wrap it"))
    assert [(hunk["removed"], hunk["added"]) for hunk in event.diff] == [("Pack it", "Wrap it")]


def test_first_check_reports_a_changed_price(importer, site):
    text = "In Stock: True - Price: 50.0"
    import_watch(importer, site, page=render_product(50), text=text, processor="restock_diff")
    [event] = run_check(importer, site, render_product(30))
    assert (event.previous["price"], event.record["price"]) == (50, 30)


def test_repeated_import_does_not_replace_the_records_of_a_live_check(importer, site):
    import_watch(importer, site, page=PAGE)
    assert run_check(importer, site, PAGE) == []
    page = PAGE.replace("<b>30</b>", "<b>14</b>")
    importer.write_source("w/history.txt", "10,a.txt\n9999999999,a.txt\n")
    importer.write_source("w/9999999999.html.br", brotli.compress(page.encode()))
    importer.run_import(importer.source_directory)
    assert [event.event for event in run_check(importer, site, page)] == ["changed"]
