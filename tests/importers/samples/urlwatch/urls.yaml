filter:
- css: main
- html2text
kind: url
name: News
url: https://example.org/news
---
command: df -h
kind: shell
name: Disk
