# The house search of the Theseus paper. Replace the URL and selectors with your site's;
# `theseus demo` runs this search against a bundled site.
title: New houses in Pasadena under $500,000
url: https://homes.example/search
form: {city: Pasadena}
records: div.house
key: id
fields:
  id: ::attr(data-id)
  title: a
  link: a::attr(href)
  price: {select: .price, type: price}
next: a.next
details:
  url: link
  fields: {agency: .agent}
where: price < 500000
alert_on: [new]
every: 30m
# notify:
#   - mailto://me:${MAIL_PASSWORD}@example.org
