# An HTML table, extracted with CSS selectors.
title: Unresolved issues of the C++ standard library
url: https://cplusplus.github.io/LWG/unresolved-toc.html
records: table.issues-index tr:has(td)
key: issue
fields:
  issue: td:nth-child(1) > a
  status: td:nth-child(2)
  section: td:nth-child(3)
  title: td:nth-child(4)
  priority: td:nth-child(6)
  link: {select: "td:nth-child(1) > a::attr(href)", watch: false}
every: 6h
