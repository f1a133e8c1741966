"""Telling main content from boilerplate on a DOM."""

from selectolax.lexbor import LexborHTMLParser

from tests.support.noise_pages import render_links, render_page, render_paragraphs
from theseus.documents.main_content import MainContent


def test_containers_and_text_nodes_get_the_probability_of_their_blocks():
    tree = LexborHTMLParser(render_page())
    content = MainContent(tree.body)
    assert content.estimate_content_probability(tree.css_first("main")) > 0.8
    assert content.estimate_content_probability(tree.css_first("main p").first_child) > 0.8
    assert content.estimate_content_probability(tree.css_first("footer")) < 0.2


def test_page_without_landmarks_or_class_names_is_judged_by_its_shape():
    menu = render_links(f"Department {letter}" for letter in "ABCDEFGHIJKL")
    tree = LexborHTMLParser(f"<div>{menu}</div><div><h1>Terms</h1>{render_paragraphs(15)}</div>")
    content = MainContent(tree.body)
    assert all(map(content.is_boilerplate, tree.css("li")))
    assert not any(map(content.is_boilerplate, tree.css("h1, p")))


def test_empty_and_deeply_nested_pages_are_content():
    for html in ("", "<img>", "<div>" * 3000 + "text"):
        tree = LexborHTMLParser(html)
        assert not MainContent(tree.body).is_boilerplate(tree.css("*")[-1])
