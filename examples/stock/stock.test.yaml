cases:
  - name: the sample events, one of them sent twice, give the shop's table
    given: {SQ_stock: events.jsonl}
    expect:
      stock:
        - {sku: ASM-100, tins: 9, log_position: 1500}
        - {sku: DAR-100, tins: 4}
        - {sku: UJI-050, tins: 31}
      stock_total: [{skus: 3, value: 796.5}]
      shelves_to_refill: [{shelf: black, skus: 2, fewest_tins: 4}]

  - name: the total stays when the last row is deleted
    given:
      SQ_stock:
        - {sku: A, shelf: green, tins: 1, tin_price: 2.50}
        - {sku: A, $delete: true}
    expect:
      stock: []
      shelves_to_refill: []
      stock_total: [{skus: 0, value: null}]

  - name: an event that comes again does not undo a later one
    given:
      SQ_stock:
        - {sku: A, tins: 5, debezium.source.lsn: 10}
        - {sku: A, tins: 50, debezium.source.lsn: 20}
        - {sku: A, tins: 5, debezium.source.lsn: 10}
    expect:
      stock: [{sku: A, tins: 50}]
