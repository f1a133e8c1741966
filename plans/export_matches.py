"""Figure 3 of the Theseus paper: the same graph as export_matches.yaml."""

from pathlib import Path

from theseus import Plan
from theseus.documents import Field, Wrapper
from theseus.operators import Aggregate, Compare, DbExport, Print, Retrieve, Select

HOUSES_WRAPPER = Wrapper(".house", {"id": "::attr(data-id)", "title": "a", "price": Field(".price", "price")})

plan = Plan("export_matches")
url = plan.input("url", str)
criteria = plan.input("criteria", str, default="price < 500000")
database = plan.input("database", Path, default=Path(__file__).with_name("matches.db"))

houses = plan.step("houses", Retrieve(url, HOUSES_WRAPPER))
matches = plan.step("matches", Select(houses, where=criteria.setting))
match_count = plan.step("total", Aggregate(matches))
any_match = plan.step("any", Compare(match_count, where="count > 0"))
plan.step("export", DbExport(matches, table="matches", key="id", file=database.setting), after=any_match)
plan.step("none", Print("No house matches."), after=any_match.false)
plan.output("matches", matches)
