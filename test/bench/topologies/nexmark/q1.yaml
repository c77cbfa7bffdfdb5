# Currency conversion: each bid's price in euros.
name: q1-${RUN}
steps:
  - name: SQ_events
    source:
      topic: nexmark
      format: avro
      ports:
        event_type: integer not null
        auction: bigint not null
        bidder: bigint not null
        price: bigint not null
        date_time: timestamp not null
        extra: string not null
  - name: FIL_bids
    filter: event_type = 2
    drop: [event_type]
  - name: EXP_euros
    expression:
      ports:
        price: {value: 0.908 * price, type: "decimal(18,3) not null"}
  - name: q1
    target: {table: q1}
