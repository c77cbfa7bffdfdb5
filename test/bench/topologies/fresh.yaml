name: fresh-${RUN}
steps:
  - name: SQ_orders
    source:
      topic: fresh-${RUN}.orders
  - name: EXP_total
    expression:
      ports:
        total: {value: unit_price * quantity, type: "decimal(18,2)"}
        country: UPPER(LTRIM(RTRIM(country)))
    drop: [unit_price]
  - name: feed
    # Sorted, so that the query that looks for new rows reads only those.
    target: {table: feed, order_by: [order_id]}
