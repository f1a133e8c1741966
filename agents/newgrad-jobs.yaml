# A JSON array of over a thousand records.
title: Jobs for new graduates
url: https://raw.githubusercontent.com/SimplifyJobs/New-Grad-Positions/dev/.github/scripts/listings.json
records: $
key: id
fields:
  id: id
  company: company_name
  title: title
  active: active
  locations: locations
  link: {select: url, watch: false}
