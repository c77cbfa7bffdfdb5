name: quiet-${RUN}
steps:
  - name: SQ_orders
    source:
      topic: input-${RUN}
      event_time: ordered_at
      lateness: 30s
  - name: AGG_product
    aggregator:
      group_by: [product_id]
      window: {tumbling: 1m}
      ports:
        revenue: {value: SUM(unit_price * quantity), type: "decimal(18,2)"}
        n: COUNT(*)
  - name: totals
    target: {table: totals}
