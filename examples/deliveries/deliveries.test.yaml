given:
  SQ_shipments: shipments.csv
  SQ_lots: lots.csv
  LKP_grower:
    - {grower_sk: 1, grower_id: 1, valid_from: 1900-01-01, valid_to: 2299-12-31}
    - {grower_sk: 2, grower_id: 2, valid_from: 1900-01-01, valid_to: 2026-02-01}
    - {grower_sk: 5, grower_id: 2, valid_from: 2026-02-01, valid_to: 2299-12-31}
    - {grower_sk: 3, grower_id: 3, valid_from: 1900-01-01, valid_to: 2299-12-31}
    - {grower_sk: 4, grower_id: 4, valid_from: 1900-01-01, valid_to: 2299-12-31}

cases:
  - name: a returned shipment leaves the facts and the ranking, and a lot is weighed again
    expect:
      fact_lots:
        - {shipment_id: 101, lot: 1, cost: 2500}
        - {shipment_id: 101, lot: 2, cost: 1680}
        - {shipment_id: 102, grower_sk: 2, kg: 580, cost: 3132}
        - {shipment_id: 104, cost: 2655}
        - {shipment_id: 105, grower_sk: 5, cost: 1224}
        - {shipment_id: 106, cost: 1350}
      top_growers:
        - {month: 2026-01-01, RANKINDEX: 1, grower_id: 1, cost: 4180, dearest_tea: First flush}
        - {month: 2026-01-01, RANKINDEX: 2, grower_id: 2}
        - {month: 2026-02-01, RANKINDEX: 1, grower_id: 4}
        - {month: 2026-02-01, RANKINDEX: 2, grower_id: 2}

  - name: small growers can be left out of the ranking
    params: {top_from_kg: 500}
    expect:
      top_growers:
        - {month: 2026-01-01, RANKINDEX: 1, grower_id: 2}
        - {month: 2026-01-01, RANKINDEX: 2, grower_id: 4}

  - name: deleting a shipment takes its lots and its month away
    given:
      SQ_shipments:
        - {shipment_id: 101, grower_id: 1, shipped_on: 2026-01-08, state: landed}
        - {shipment_id: 106, grower_id: 4, shipped_on: 2026-02-12, state: landed}
        - {shipment_id: 101, $delete: true}
    expect:
      fact_lots: [{shipment_id: 106}]
      grower_months: [{month: 2026-02-01, shipments: 1, kg: 120}]
