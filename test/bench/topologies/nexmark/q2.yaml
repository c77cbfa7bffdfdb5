# Selection: the bids for each 123rd auction.
name: q2-${RUN}
steps:
  - name: SQ_events
    source:
      topic: nexmark
      format: avro
      ports:
        event_type: integer not null
        auction: bigint not null
        price: bigint not null
  - name: FIL_bids
    filter: event_type = 2 AND MOD(auction, 123) = 0
    drop: [event_type]
  - name: q2
    target: {table: q2}
