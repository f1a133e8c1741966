# A feed parsed as plain XML, so that a job dropped from the feed is reported as removed.
title: Latest openings on OpenJobs
url: https://openjobs.genedai.me/rss.xml
records: /rss/channel/item
key: guid
fields:
  guid: guid
  title: title
  link: link
  category: category
every: 6h
