"""Generated pages for the tests of noise classification."""

import random

_WORDS = "customer contract delivery period payment seller goods notice within each shall under order".split()  # noqa: SIM905


def render_paragraphs(count, seed=0):
    generator = random.Random(seed)
    sentences = (" ".join(generator.choices(_WORDS, k=14)).capitalize() + "." for _ in range(count * 3))
    return "".join(f"<p>{' '.join(next(sentences) for _ in range(3))}</p>" for _ in range(count))


def render_links(labels):
    return "<ul>" + "".join(f'<li><a href="/{label.lower()}">{label}</a></li>' for label in labels) + "</ul>"


def render_page(content="", *, paragraph_count=12, top="", menu="Shop", after="", footer=""):
    """Return a page with landmarks whose `main` has `paragraph_count` paragraphs around `content`."""
    first_half, second_half = (render_paragraphs(paragraph_count // 2, seed) for seed in (1, 2))
    return (
        f"<html><body><header>{top}<nav>{render_links(['Home', menu, 'Contact'])}</nav></header>"
        f"<main><h1>Terms</h1>{first_half}{content}{second_half}</main>{after}"
        f"<footer>{render_links(['Jobs', 'Press'])}<p>© Example Ltd</p>{footer}</footer></body></html>"
    )
