name: fresh-${RUN}
steps:
  - name: SQ_customers
    source: {topic: "fresh-${RUN}.customers", format: avro}
  - name: dim_customer
    dimension: {table: dim_customer, key: [customer_id], surrogate: customer_sk, effective: changed_at, history: [segment]}
  - name: SQ_orders
    source: {topic: "fresh-${RUN}.orders", format: avro}
    drop: [product_id, status, country, city, email, note]
  - name: EXP_total
    expression:
      ports:
        total: {value: unit_price * quantity, type: "decimal(18,2)"}
  - name: LKP_customer
    lookup: {table: dim_customer, match: {customer_id: customer_id}, as_of: ordered_at, ports: [customer_sk, segment], on_miss: error}
  - name: feed
    target: {table: feed, order_by: [order_id], ports: [order_id, customer_id, customer_sk, segment, total, ordered_at]}
