name: upsert-${RUN}
steps:
  - name: SQ_changes
    source: {topic: changes, format: avro, key: [order_id]}
    drop: [customer_id, product_id, country, email, note, ordered_at]
  - name: EXP_total
    expression:
      ports:
        total: {value: unit_price * quantity, type: "decimal(18,2)"}
    drop: [unit_price, quantity]
  - name: UPS_returned
    update_strategy: IIF(status = 'RETURNED', DD_DELETE, DD_UPDATE)
  - name: open_orders
    target: {table: open_orders}
  - name: AGG_city
    from: UPS_returned
    aggregator:
      group_by: [city]
      ports:
        revenue: {value: SUM(total), type: "decimal(18,2)"}
        n: COUNT(*)
  - name: city_totals
    target: {table: city_totals}
