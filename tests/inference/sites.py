"""Listing pages that show the same items in common markup styles."""

from typing import NamedTuple


class Item(NamedTuple):
    id: int
    title: str
    price: int
    town: str
    day: int

    @property
    def href(self):
        return f"/item/{self.id}"

    @property
    def summary(self):
        return f"A {self.title.lower()} from {self.town}, in good order and ready to be collected this week."


_TITLES = (
    "Oak dining table, Brass desk lamp, Wool rug, Garden bench, Pine wardrobe, Copper kettle, Wall clock, "
    "Linen curtains, Rocking chair, Cast iron pan, Book shelf, Bedside cabinet"
)
_TOWNS = ("Leeds", "York", "Bath", "Ely", "Hull")
ITEMS = [
    Item(4100 + n * 37 % 101, title, 15 + n * 173 % 1400, _TOWNS[n % 5], 28 - n * 2)
    for n, title in enumerate(_TITLES.split(", "))
]


def render_items(template, items=ITEMS):
    """Concatenate `template` for each of `items`, with the item as `t` and its 1-based number as `n`."""
    return "".join(template.format(t=item, n=number) for number, item in enumerate(items, 1))


def render_page(content, pager=""):
    """Wrap `content` in a page whose menus have more links than the content."""
    links = "".join(
        f'<li><a href="/c/{number}">Department of things {number}</a></li>' for number in range(60)
    )
    checkboxes = "".join(
        f'<label><input type="checkbox"> Colour {number} <span>({number * 3})</span></label>'
        for number in range(30)
    )
    return (
        '<!doctype html><html lang="en"><title>Furniture | Market</title>'
        f'<body><div class="top"><ul>{links}</ul></div>'
        f'<div class="side">{checkboxes}</div><div class="page"><h1>Furniture</h1>{content}{pager}</div>'
        f'<div class="bottom"><ul>{links}</ul><p>All rights reserved.</p></div></body></html>'
    )


CARD = (
    '<div class="col-md-4"><div class="card product-card" data-id="{t.id}">'
    '<a href="{t.href}"><img src="/i/{t.id}.jpg"></a>'
    '<div class="card-body"><h5 class="card-title"><a href="{t.href}">{t.title}</a></h5>'
    '<span class="town">{t.town}</span><span class="price">£{t.price:,}.00</span>'
    '<button class="btn">Add to basket</button></div></div></div>'
)

STYLES = {
    "grid of cards": render_page(
        "".join(f'<div class="row">{render_items(CARD, ITEMS[n : n + 3])}</div>' for n in range(0, 12, 3)),
        '<ul class="pagination"><li class="active"><span>1</span></li><li><a href="?page=2">2</a></li>'
        '<li class="next"><a href="?page=2">Next »</a></li></ul>',
    ),
    "utility classes": render_page(
        '<div class="grid grid-cols-3 gap-4">'
        + render_items(
            '<a class="flex flex-col p-4 md:p-6" href="{t.href}?ref=list&pos={n}"><img src="/i/{t.id}.jpg">'
            '<div class="text-lg font-bold">{t.title}</div><div class="text-sm">{t.town}</div>'
            '<div class="mt-2 text-sm">£{t.price}</div></a>'
        )
        + "</div>",
        '<a class="p-2" aria-label="Next page" href="?page=2"><svg></svg></a>',
    ),
    "generated classes": render_page(
        '<div class="css-1x9ab2c">'
        + render_items(
            '<div class="css-8k2j1h"><div class="sc-bdfBwQ kXyZab">'
            '<a class="Tile_link__a8F3k" href="{t.href}">'
            '<h2 class="Tile_name__9dK2x">{t.title}</h2></a></div><div>'
            '<span data-testid="price">£{t.price}</span>'
            "<span>{n} days ago</span></div></div>"
        )
        + "</div>",
        '<a rel="next" href="?page=2">›</a>',
    ),
    "table": render_page(
        "<table><tr><th>#</th><th>Item</th><th>Town</th><th>Asking price</th><th>Listed</th></tr>"
        + render_items(
            '<tr><td>{n}</td><td><a href="{t.href}">{t.title}</a></td><td>{t.town}</td><td>£{t.price:,}</td>'
            "<td>{t.day}/02/2025</td></tr>"
        )
        + "</table>",
        '<div class="pages"><b>1</b> <a href="?page=2">2</a> <a href="?page=3">3</a></div>',
    ),
    "two rows per record": render_page(
        '<table><tr><td>Market</td></tr><tr><td><table class="itemlist">'
        + render_items(
            '<tr class="athing" id="{t.id}"><td><span class="rank">{n}.</span></td><td class="title">'
            '<span class="titleline"><a href="{t.href}">{t.title}</a>'
            '</span></td></tr><tr><td></td><td class="subtext">'
            '<span class="cost">£{t.price}</span> in <a class="town" href="/t/{t.town}">{t.town}</a>'
            "</td></tr>"
            '<tr class="spacer"></tr>'
        )
        + '<tr><td></td><td><a class="morelink" href="?page=2">More</a></td></tr></table></td></tr></table>'
    ),
    "blog": render_page(
        render_items(
            '<article id="post-{t.id}" class="post-{t.id} post hentry category-{t.town}">'
            '<header class="entry-header">'
            '<h2 class="entry-title"><a href="{t.href}">{t.title}</a>'
            '</h2><time datetime="2025-02-{t.day:02}">'
            'February {t.day}</time></header><div class="entry-summary"><p>{t.summary}</p></div>'
            '<footer><a href="{t.href}#more">Read more</a></footer></article>'
        ),
        '<div class="nav-previous"><a href="?page=2">← Older posts</a></div>',
    ),
    "terms and descriptions": render_page(
        "<dl>" + render_items('<dt><a href="{t.href}">{t.title}</a></dt><dd>{t.summary}</dd>') + "</dl>",
        '<p><a href="?page=2">Next</a></p>',
    ),
    "sections of lists": render_page(
        "".join(
            f'<section class="group"><h2>{name}</h2>'
            + render_items(
                '<div class="opening"><a href="{t.href}">{t.title}</a><br>'
                '<span class="location">{t.town}</span></div>',
                items,
            )
            + "</section>"
            for name, items in (("Indoors", ITEMS[:5]), ("Outdoors", ITEMS[5:8]), ("Other", ITEMS[8:]))
        ),
        '<a class="pager-next" href="?page=2">Weiter</a>',
    ),
    "discounted prices with separate markup": render_page(
        "<ul>"
        + "".join(
            f'<li class="product"><a href="{t.href}"><h2>{t.title}</h2></a><span class="price">'
            + (
                f'<span class="amount">£{t.price}.00</span>'
                if n % 3
                else f'<del>£9,999.00</del><span class="hint">Original price was: £9,999.00.</span>'
                f'<ins>£{t.price}.00</ins><span class="hint">Current price is: £{t.price}.00.</span>'
            )
            + "</span></li>"
            for n, t in enumerate(ITEMS)
        )
        + "</ul>",
        '<a class="next page-numbers" href="?page=2">→</a>',
    ),
    "truncated titles and an advertisement": render_page(
        "<ol>"
        + render_items(
            '<li><article class="pod"><h3><a href="{t.href}" title="{t.title}">{t.title:.7}...</a></h3>'
            '<p class="price">£{t.price}</p></article></li>'
        )
        + "<li><div>Advertisement</div></li></ol>",
        '<a title="Next page" href="?page=2"></a>',
    ),
    "ARIA table": render_page(
        '<div role="table"><div role="row"><div role="columnheader">Item</div>'
        '<div role="columnheader">Town</div><div role="columnheader">Price</div></div>'
        + render_items(
            '<div role="row"><div role="cell"><a href="{t.href}">{t.title}</a></div>'
            '<div role="cell">{t.town}</div><div role="cell">£{t.price}</div></div>'
        )
        + "</div>",
        '<a rel="next" href="?page=2">2</a>',
    ),
    "items with bullet points": render_page(
        "".join(
            f'<section><h2><a href="{t.href}">{t.title}</a></h2><i class="town">{t.town}</i>'
            f'<time>{t.day} Feb 2025</time><b class="price">£{t.price}</b><div class="notes"><ul>'
            + render_items('<li>{t.summary} <a href="/note/{n}">#{n}</a></li>', ITEMS[: 4 + n % 5]).replace(
                "this week", f"in week {n}"
            )
            + "</ul></div></section>"
            for n, t in enumerate(ITEMS)
        ),
        '<a rel="next" href="?page=2">2</a>',
    ),
    "plain list": render_page(
        "<ul>" + render_items('<li>{t.day} Feb 2025: <a href="{t.href}">{t.title}</a></li>') + "</ul>",
        '<a href="?page=2">Next&nbsp;page</a>',
    ),
}

# The corpora of real page histories.
LISTINGS = (
    *("calfire", "caltrans-sr1", "lwg-issues", "newgrad-jobs"),
    *("openjobs-rss", "rustsec-atom", "rustsec-index", "scotland-covid"),
)
