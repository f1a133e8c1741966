# yaml-language-server: $schema=jobs.schema.json
additions_only: true
filters:
- css: main
- html2text
name: News
url: https://example.org/news
---
# yaml-language-server: $schema=jobs.schema.json
name: Disk
command: df -h
