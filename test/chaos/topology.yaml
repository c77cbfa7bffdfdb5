name: ${CHAOS_NAME}
description: Every kind of state and output. checks.sql says the same in SQL.
shards: 4
commit_every: ${CHAOS_COMMIT_EVERY}
state_memory: ${CHAOS_STATE_MEMORY}

connections:
  shop: ${CHAOS_POSTGRES}
steps:
  - name: SQ_orders
    source:
      topic: ${CHAOS_NAME}.orders
      event_time: happened_at
      lateness: 3m
      ports: {id: bigint not null, product: integer, quantity: integer, price: "decimal(9,2)", happened_at: timestamp not null}
  - name: EXP_total
    expression:
      ports:
        total: {value: "IIF(quantity = 0, ERROR('no items'), price * quantity)", type: "decimal(12,2)"}
  - name: LKP_product
    lookup: {table: products, match: {product: product}, ports: [category], on_miss: error, ttl: 5s}
  - name: fact_orders
    target: {table: fact_orders, partition_by: id % 2}

  - name: shop_orders
    description: Its table refuses some totals.
    from: LKP_product
    target: {connection: shop, table: shop_orders, ports: [id, category, total]}
  - name: FIL_large
    from: LKP_product
    filter: quantity >= 7
  - name: large_orders
    target: {topic: "${CHAOS_NAME}.large", format: json, ports: [id, category, total]}
  - name: SEQ_large
    from: FIL_large
    sequence: {port: number}
  - name: numbered_orders
    target: {table: numbered_orders, ports: [id, number]}

  - name: AGG_window
    from: LKP_product
    aggregator:
      group_by: [category]
      window: {tumbling: 10s}
      ports:
        orders: COUNT(*)
        revenue: SUM(total)
  - name: windows
    target: {table: windows}
  - name: RNK_top
    from: AGG_window
    rank: {top: 3, by: revenue, then_by: [category], group_by: [window_start]}
  - name: top_categories
    target: {table: top_categories}

  - name: SQ_payments
    source:
      topic: ${CHAOS_NAME}.payments
      event_time: happened_at
      lateness: 3m
      ports: {payment: bigint not null, order_id: bigint, happened_at: timestamp not null}
  - name: JNR_paid
    joiner: {master: LKP_product, detail: SQ_payments, match: {id: order_id}, within: 3s}
  - name: paid_orders
    target: {table: paid_orders, ports: [payment, order_id, total]}

  - name: SQ_customers
    source:
      topic: ${CHAOS_NAME}.customers
      ports: {customer: integer not null, name: string, city: string, happened_at: timestamp not null}
  - name: dim_customer
    dimension: {table: dim_customer, key: [customer], surrogate: customer_sk, effective: happened_at, history: [city], overwrite: [name]}

  - name: SQ_visits
    description: Each is produced just after a change of its customer, and is looked up on another shard than read it.
    source:
      topic: ${CHAOS_NAME}.visits
      ports: {customer: integer not null, happened_at: timestamp not null}
  - name: DUP_visits
    deduplicate: {key: [customer, happened_at]}
  - name: LKP_customer
    lookup: {table: dim_customer, match: {customer: customer}, as_of: happened_at, ports: [customer_sk]}
  - name: fact_visits
    target: {table: fact_visits}

  - name: SQ_stock
    description: Long notes that keep changing fill the state log, so that it is compacted and trimmed.
    source:
      topic: ${CHAOS_NAME}.stock
      key: [item]
      ports: {item: integer, depot: integer, units: integer, note: string}
  - name: AGG_depot
    aggregator:
      group_by: [depot]
      ports:
        units: SUM(units)
        note: MAX(note)
  - name: depots
    target: {table: depots}
  - name: shop_stock
    from: SQ_stock
    target: {connection: shop, table: shop_stock, ports: [item, depot, units]}
