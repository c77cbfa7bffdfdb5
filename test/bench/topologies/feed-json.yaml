name: feed-json-${RUN}
steps:
  - name: SQ_orders
    source:
      topic: orders_json
      format: json
      ports:
        order_id: bigint not null
        customer_id: bigint not null
        product_id: integer not null
        quantity: integer not null
        unit_price: decimal(12,2) not null
        status: string not null
        country: string not null
        city: string not null
        email: string not null
        note: string
        ordered_at: timestamp not null
  - name: FIL_real
    filter: status != 'TEST'
  - name: EXP_total
    expression:
      ports:
        total: {value: unit_price * quantity, type: "decimal(18,2)"}
        country: UPPER(LTRIM(RTRIM(country)))
    drop: [unit_price]
  - name: feed
    target: {table: feed}
