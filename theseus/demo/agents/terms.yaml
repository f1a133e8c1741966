url: https://homes.example/terms
select: main
every: 10s
notify:
  - https://homes.example/hook
