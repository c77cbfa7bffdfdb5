name: upsert-${RUN}
connections:
  shop: ${POSTGRES}
steps:
  - name: SQ_changes
    source: {topic: changes, format: avro, key: [order_id]}
  - name: latest
    target: {connection: shop, table: latest}
