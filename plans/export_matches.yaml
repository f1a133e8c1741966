# Figure 3 of the Theseus paper. The criteria are a plan input, and the outcome of the compare
# step determines whether "export" or "none" fires.
#   theseus plan plans/export_matches.yaml --run -i url=https://homes.example/search?city=Pasadena
inputs: [url, criteria: price < 500000, database: matches.db]
steps:
  houses:
    retrieve: $url
    wrapper:
      records: .house
      fields: {id: "::attr(data-id)", title: a, price: {select: .price, type: price}}
  matches: {select: $houses, where: $criteria}
  total:   {aggregate: $matches}
  any:     {compare: $total, where: count > 0}
  export:  {db_export: $matches, table: matches, key: id, file: $database, after: $any}
  none:    {print: No house matches., after: $any.false}
outputs: [matches]
