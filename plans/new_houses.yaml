# Figure 2 of the Theseus paper. One loop follows the Next links. The other iterates over each page's
# new houses below the price limit and fetches their details while later pages are still loading.
# Run it from an agent file, which provides the table storage and the notification destinations:
#   plan: ../plans/new_houses.yaml
#   inputs: {site: "https://homes.example/search", city: Pasadena}
inputs: [site, city, limit: 500000]
steps:
  search:  {post: $site, form: {city: $city}}
  request: {loop: $search, again: $next, limit: 50}
  page:    {retrieve: $request}
  next:    {link: $page, select: a.next}
  listed:
    extract: $page
    records: .house
    fields:
      id: ::attr(data-id)
      title: a
      url: a::attr(href)
      price: {select: .price, type: price}
  cheap:   {select: $listed, where: price < limit, given: {limit: $limit}}
  stored:  {db_retrieve: houses}
  new:     {set_difference: $cheap, minus: $stored, key: id}
  house:   {iterate: $new}
  detail:  {retrieve: $house.url}
  full:    {extract: $detail, fields: {agency: .agent}, extend: $house}
  save:    {db_insert: $full, table: houses, key: id}
  found:   {queue: $full}
  tell:    {notify: $found, title: New houses}
outputs: [found]
