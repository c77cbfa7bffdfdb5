name: append-${RUN}
connections:
  shop: ${POSTGRES}
steps:
  - name: SQ_orders
    source: {topic: orders, format: avro}
  - name: plain
    target: {connection: shop, table: plain}
