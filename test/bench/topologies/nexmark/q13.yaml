# Side input: each bid with a value from a table of 10,000 rows.
name: q13-${RUN}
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
  - name: FIL_bids
    filter: event_type = 2
    drop: [event_type]
  - name: LKP_side
    lookup: {table: side_input, match: {key: auction % 10000}, ports: [value]}
  - name: q13
    target: {table: q13}
