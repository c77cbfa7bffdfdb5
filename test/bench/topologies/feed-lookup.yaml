name: feed-lookup-${RUN}
steps:
  - name: SQ_orders
    source: {topic: orders, format: avro}
  - name: FIL_real
    filter: status != 'TEST'
  - name: EXP_total
    expression:
      ports:
        total: {value: unit_price * quantity, type: "decimal(18,2)"}
        country: UPPER(LTRIM(RTRIM(country)))
    drop: [unit_price]
  - name: LKP_product
    lookup: {table: dim_product, match: {product_id: product_id}, ports: [category]}
  - name: feed
    target: {table: feed}
