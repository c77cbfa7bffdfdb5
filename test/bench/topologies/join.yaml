name: join-${RUN}
steps:
  - name: SQ_orders
    source: {topic: orders, format: avro, event_time: ordered_at, lateness: 30s}
    drop: [product_id, status, country, city, email, note]
  - name: EXP_total
    expression:
      ports:
        total: {value: unit_price * quantity, type: "decimal(18,2)"}
    drop: [unit_price, quantity, ordered_at]
  - name: SQ_payments
    source: {topic: payments, format: avro, event_time: paid_at, lateness: 30s}
  - name: JNR_paid
    joiner:
      master: EXP_total
      detail: SQ_payments
      match: {order_id: order_id}
      within: 1m
  - name: paid
    target: {table: paid, ports: [order_id, customer_id, total, method, paid_at]}
