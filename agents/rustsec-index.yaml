# An HTML list, keyed by its links.
title: Security advisories for Rust crates
url: https://rustsec.org/advisories/
records: article > ul > li
key: link
fields:
  link: h3 > a::attr(href)
  title: h3 > a
  date: {select: "time::attr(datetime)", type: date}
  summary: ./span
every: 6h
