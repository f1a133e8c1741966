# An HTML table, extracted with XPath. The page had this table in the spring of 2020.
title: COVID-19 cases by Scottish health board
url: https://www.gov.scot/coronavirus-covid-19/
records: (//table)[1]//tr[td]
key: board
fields:
  board: ./*[1]
  cases: ./*[2]
every: 1d
