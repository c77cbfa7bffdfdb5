name: window-${RUN}
steps:
  - name: SQ_orders
    source: {topic: orders, format: avro, event_time: ordered_at, lateness: 30s}
    drop: [order_id, customer_id, status, country, city, email, note]
  - name: AGG_minute
    aggregator:
      group_by: [product_id]
      window: {tumbling: 1m}
      ports:
        revenue: {value: SUM(unit_price * quantity), type: "decimal(18,2)"}
        n: COUNT(*)
  - name: product_minutes
    target: {table: product_minutes}
  - name: RNK_top10
    from: AGG_minute
    rank: {top: 10, by: revenue, group_by: [window_start]}
  - name: top_products
    target: {table: top_products}
