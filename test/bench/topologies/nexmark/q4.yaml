# Average price: the mean of the winning bids in each category.
name: q4-${RUN}
steps:
  - name: SQ_events
    source:
      topic: nexmark
      format: avro
      ports:
        event_type: integer not null
        date_time: timestamp not null
        id: bigint not null
        expires: timestamp not null
        category: bigint not null
        auction: bigint not null
        price: bigint not null
  - name: FIL_auctions
    filter: event_type = 1
    drop: [event_type, auction, price]
  - name: FIL_bids
    from: SQ_events
    filter: event_type = 2
    drop: [event_type, id, expires, category]
  - name: JNR_in_time
    joiner:
      master: FIL_auctions
      detail: FIL_bids
      match: {id: auction}
      where: date_time >= master.date_time AND date_time <= expires
  - name: AGG_winning
    aggregator:
      group_by: [id, category]
      ports:
        winning: MAX(price)
  - name: AGG_category
    aggregator:
      group_by: [category]
      ports:
        average: {value: TRUNC(AVG(winning)), type: bigint}
  - name: q4
    target: {table: q4}
