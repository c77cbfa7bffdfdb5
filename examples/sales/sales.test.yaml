given:
  LKP_product:
    - {product_id: 1, product: Sencha, category: Tea}
    - {product_id: 2, product: Mocha, category: Coffee}
    - {product_id: 3, product: Kettle, category: Gear}
    - {product_id: 4, product: Shortbread, category: Food}

cases:
  - name: small orders and test orders are left out
    given:
      SQ_orders:
        - &order {order_id: 1, product_id: 1, quantity: 3, unit_price: 4.50, status: NEW, country: " no", ordered_at: 2026-01-31 08:00:10}
        - {<<: *order, order_id: 2, quantity: 2}
        - {<<: *order, order_id: 3, status: TEST}
    expect:
      fact_orders:
        - {order_id: 1, total: 13.50, country: "NO", category: Tea}

  - name: a cancelled order leaves the facts, and the fourth category moves up
    given:
      SQ_orders:
        - {<<: *order, order_id: 1, product_id: 1, unit_price: 40}
        - {<<: *order, order_id: 2, product_id: 2, unit_price: 30}
        - {<<: *order, order_id: 3, product_id: 3, unit_price: 20}
        - {<<: *order, order_id: 4, product_id: 4, unit_price: 10}
        - {<<: *order, order_id: 1, product_id: 1, unit_price: 40, status: CANCELLED}
    expect:
      fact_orders: [{order_id: 2}, {order_id: 3}, {order_id: 4}]
      top_categories:
        - {RANKINDEX: 1, category: Coffee, revenue: 90, window_start: 2026-01-31 08:00:00}
        - {RANKINDEX: 2, category: Gear, revenue: 60}
        - {RANKINDEX: 3, category: Food, revenue: 30}

  - name: a bad quantity and an unknown product take their red links
    given:
      SQ_orders:
        - {<<: *order, order_id: 1, quantity: -1}
        - {<<: *order, order_id: 2, product_id: 99}
    expect:
      fact_orders: []
      EXP_total.errors: [{order_id: 1, error_message: quantity is -1}]
      LKP_product.errors: [{order_id: 2, error_code: lookup_miss}]
