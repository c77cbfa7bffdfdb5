name: quiet-${RUN}
steps:
  - name: SQ_orders
    source:
      topic: input-${RUN}
  - name: AGG_product
    aggregator:
      group_by: [product_id]
      ports:
        revenue: {value: SUM(unit_price * quantity), type: "decimal(18,2)"}
        n: COUNT(*)
  - name: totals
    target: {table: totals}
