# A JSON API, at its 2021 URL.
title: Wildfires in California
url: https://www.fire.ca.gov/umbraco/Api/IncidentApi/GetIncidents
records: $.Incidents
key: id
fields:
  id: UniqueId
  name: Name
  acres: AcresBurned
  contained: PercentContained
  status: Status
allow_empty: true
every: 20m
