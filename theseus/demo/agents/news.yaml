url: https://homes.example/news.xml
every: 10s
notify:
  - https://homes.example/hook
