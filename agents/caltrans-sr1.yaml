# A form whose response has no ids, so an edited notice emits one removed and one new event.
title: Road conditions on California's Highway 1
url: https://roads.dot.ca.gov/
form: {roadnumber: 1, submit: Search}
# The notices are the paragraphs between the road's heading and the next <hr>.
records: //h3[normalize-space() = "SR 1"]/following-sibling::p[not(preceding-sibling::hr[preceding-sibling::h3])]
fields:
  notice: .
  area: {select: strong, watch: false}
allow_empty: [area]
every: 20m
