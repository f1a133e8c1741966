"""Figure 2 of the Theseus paper: the same graph as new_houses.yaml."""

from theseus import Plan
from theseus.documents import Field
from theseus.operators import (
    DbInsert,
    DbRetrieve,
    Extract,
    Iterate,
    Link,
    Loop,
    Notify,
    Post,
    Queue,
    Retrieve,
    Select,
    SetDifference,
)

LISTING_FIELDS: dict[str, str | Field] = {
    "id": "::attr(data-id)",
    "title": "a",
    "url": "a::attr(href)",
    "price": Field(".price", "price"),
}

plan = Plan("new_houses")
site = plan.input("site", str)
city = plan.input("city", str)
price_limit = plan.input("limit", float, default=500_000)

search = plan.step("search", Post(site, form={"city": city}))
request = plan.step("request", Loop(search, again=plan.later("next"), limit=50))
page = plan.step("page", Retrieve(request))
plan.step("next", Link(page, select="a.next"))

listing_rows = plan.step("listed", Extract(page, records=".house", fields=LISTING_FIELDS))
cheap_houses = plan.step("cheap", Select(listing_rows, where="price < limit", given={"limit": price_limit}))
stored_houses = plan.step("stored", DbRetrieve("houses"))
new_houses = plan.step("new", SetDifference(cheap_houses, minus=stored_houses, key="id"))

house = plan.step("house", Iterate(new_houses))
detail_page = plan.step("detail", Retrieve(house["url"]))
detailed_house = plan.step("full", Extract(detail_page, fields={"agency": ".agent"}, extend=house))
plan.step("save", DbInsert(detailed_house, table="houses", key="id"))

results = plan.step("found", Queue(detailed_house))
plan.step("tell", Notify(results, title="New houses"))
plan.output("found", results)
