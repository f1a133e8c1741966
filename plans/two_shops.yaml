# Join two sites to find the books that a rival sells for less. One shop is paginated HTML and the
# other is a JSON API; both are fetched concurrently. The changes step emits a new, changed or
# removed event for each undercut book.
inputs: [ours, theirs]
steps:
  request: {loop: $ours, again: $page.next}
  page:
    retrieve: $request
    wrapper:
      records: .book
      fields: {isbn: "::attr(data-isbn)", title: h2, price: {select: .price, type: price}}
      next: a[rel=next]
  books: {queue: $page}
  offers:
    retrieve: $theirs
    wrapper:
      records: $.offers
      fields: {isbn: isbn, rival_price: price, in_stock: available}
  both:     {join: $books, to: $offers, key: isbn}
  undercut: {select: $both, where: in_stock and rival_price < price}
  events:   {changes: $undercut, key: isbn, allow_empty: true}
outputs: [undercut]
