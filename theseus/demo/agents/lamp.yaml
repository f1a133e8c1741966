url: https://homes.example/shop/lamp
records: product
alert_if: price < previous.price
every: 10s
notify:
  - https://homes.example/hook
