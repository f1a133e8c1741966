"""Join two sites: the same graph as two_shops.yaml."""

from theseus import Plan
from theseus.documents import Field, Wrapper
from theseus.operators import Changes, Join, Loop, Queue, Retrieve, Select

BOOKS_WRAPPER = Wrapper(
    records=".book",
    fields={"isbn": "::attr(data-isbn)", "title": "h2", "price": Field(".price", "price")},
    next="a[rel=next]",
)
OFFERS_WRAPPER = Wrapper("$.offers", {"isbn": "isbn", "rival_price": "price", "in_stock": "available"})

plan = Plan("two_shops")
our_url, rival_url = plan.input("ours", str), plan.input("theirs", str)

request = plan.step("request", Loop(our_url, again=plan.later("page")["next"]))
books = plan.step("books", Queue(plan.step("page", Retrieve(request, BOOKS_WRAPPER))))
offers = plan.step("offers", Retrieve(rival_url, OFFERS_WRAPPER))
joined = plan.step("both", Join(books, to=offers, key="isbn"))
undercut = plan.step("undercut", Select(joined, where="in_stock and rival_price < price"))
plan.step("events", Changes(undercut, key="isbn", allow_empty=True))
plan.output("undercut", undercut)
