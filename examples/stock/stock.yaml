name: stock
description: A copy of a shop's stock table from its change events, with totals that follow updates and deletes.
params: {reorder_below: 10}

steps:
  - name: SQ_stock
    source:
      topic: shop.public.stock
      format: debezium
      key: [sku]
      ports:
        sku: string
        shelf: string
        tins: integer
        tin_price: decimal(7,2)

  - name: EXP_value
    expression:
      ports:
        value: tins * tin_price
        log_position: debezium.source.lsn

  - name: stock
    target: {table: stock}

  - name: AGG_shop
    description: With no group, there is always exactly one row.
    from: EXP_value
    aggregator:
      ports:
        skus: COUNT(*)
        value: SUM(value)

  - name: stock_total
    target: {table: stock_total}

  - name: FIL_low
    description: A restocked tea stops matching, which takes it out of what follows.
    from: EXP_value
    filter: tins < $$reorder_below

  - name: AGG_shelf
    aggregator:
      group_by: [shelf]
      ports:
        skus: COUNT(*)
        fewest_tins: MIN(tins)

  - name: shelves_to_refill
    target: {table: shelves_to_refill}
