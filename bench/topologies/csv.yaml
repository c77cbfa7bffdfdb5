name: csv-${RUN}
steps:
  - name: SQ_orders
    source:
      file: ${CSV}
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
  - name: orders
    target: {table: orders, mode: append}
