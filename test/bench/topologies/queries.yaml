# The tables of the suite "queries", with every setting at its default.
name: queries-${RUN}
steps:
  - name: SQ_orders
    source: {topic: orders, format: avro, event_time: ordered_at, lateness: 30s}
  - name: sales
    target: {table: sales}
  - name: SQ_changes
    source: {topic: changes, format: avro, key: [order_id]}
  - name: current_orders
    target: {table: current_orders}
