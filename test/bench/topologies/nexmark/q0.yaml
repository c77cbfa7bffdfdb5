# Pass through.
name: q0-${RUN}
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
  - name: q0
    target: {table: q0}
