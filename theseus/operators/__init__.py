"""The built-in operators and their resources. Each module loads on first use, with its libraries."""

from theseus.dataflow import Fork, Iterate, Latest, Loop, Null, Queue, Wait
lazy from theseus.operators.aggregate import Aggregate
lazy from theseus.operators.changes import Changes
lazy from theseus.operators.crawl import Crawl
lazy from theseus.operators.database import DbDelete, DbExport, DbInsert, DbRetrieve, DbStore
lazy from theseus.operators.details import DetailsDue, PairDetails
lazy from theseus.operators.extract import Extract, Link
lazy from theseus.operators.find import Find
lazy from theseus.operators.get import Get
lazy from theseus.operators.notify import Action, Notify
lazy from theseus.operators.page_source import PageSource
lazy from theseus.operators.print import Print
lazy from theseus.operators.relational import Concat, Join, Project, SetDifference, Sort, Union
lazy from theseus.operators.resources import CheckLog, CheckTransaction, SearchIndex
lazy from theseus.operators.retrieve import Post, Retrieve
lazy from theseus.operators.rewriting import rewrite
lazy from theseus.operators.select import Compare, Select
lazy from theseus.operators.sitemap import Sitemap
lazy from theseus.operators.xlog import Xlog

__all__ = [
    "Action",
    "Aggregate",
    "Changes",
    "CheckLog",
    "CheckTransaction",
    "Compare",
    "Concat",
    "Crawl",
    "DbDelete",
    "DbExport",
    "DbInsert",
    "DbRetrieve",
    "DbStore",
    "DetailsDue",
    "Extract",
    "Find",
    "Fork",
    "Get",
    "Iterate",
    "Join",
    "Latest",
    "Link",
    "Loop",
    "Notify",
    "Null",
    "PageSource",
    "PairDetails",
    "Post",
    "Print",
    "Project",
    "Queue",
    "Retrieve",
    "SearchIndex",
    "Select",
    "SetDifference",
    "Sitemap",
    "Sort",
    "Union",
    "Wait",
    "Xlog",
    "rewrite",
]

_RESOURCES = ("CheckLog", "CheckTransaction", "PageSource", "SearchIndex")
BUILT_IN = [name for name in __all__ if name[0].isupper() and name not in _RESOURCES]
