# An agent that runs a custom plan. Set the two shops' URLs here and their selectors in the plan.
title: Books that the rival sells for less
plan: ../plans/two_shops.yaml
inputs:
  ours: https://books.example/catalogue
  theirs: https://rival.example/api/offers
every: 6h
