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
every: 10s
notify:
  - https://homes.example/hook
