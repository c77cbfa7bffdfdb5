name: deliveries
description: Shipments and their lots into a fact table, with each month's two largest growers. Run growers first.
params: {top_from_kg: 0}

steps:
  - name: SQ_shipments
    source:
      topic: shipments
      key: [shipment_id]
      ports:
        shipment_id: integer
        grower_id: integer not null
        shipped_on: date not null
        state: string not null

  - name: SQ_lots
    source:
      topic: lots
      key: [shipment_id, lot]
      ports:
        shipment_id: integer
        lot: integer
        tea: string
        kg: decimal(7,1)
        price_per_kg: decimal(7,2)

  - name: JNR_lots
    description: Either side may come first, and a shipment may be turned back long after.
    joiner:
      master: SQ_shipments
      detail: SQ_lots
      match: {shipment_id: shipment_id}
    drop: [master.shipment_id]

  - name: LKP_grower
    description: The version that held on the day of shipping.
    lookup:
      table: dim_grower
      match: {grower_id: grower_id}
      as_of: shipped_on
      ports: [grower_sk]
      on_miss: error

  - name: EXP_cost
    expression:
      ports:
        cost: {value: kg * price_per_kg, type: "decimal(12,2)"}
        month: {value: "TRUNC(shipped_on, 'MM')", type: date}

  - name: UPS_returned
    update_strategy: IIF(state = 'returned', DD_DELETE, DD_UPDATE)

  - name: fact_lots
    target: {table: fact_lots, key: [shipment_id, lot]}

  - name: AGG_month
    from: UPS_returned
    aggregator:
      group_by: [month, grower_id]
      ports:
        shipments: COUNT(DISTINCT shipment_id)
        kg: SUM(kg)
        cost: SUM(cost)
        dearest_tea: MAX_BY(tea, price_per_kg)

  - name: grower_months
    target: {table: grower_months}

  - name: FIL_large
    from: AGG_month
    filter: kg >= $$top_from_kg

  - name: RNK_cost
    rank: {top: 2, by: cost, group_by: [month]}

  - name: top_growers
    target: {table: top_growers}
