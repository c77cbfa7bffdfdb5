# Highest bid of each 10 seconds.
name: q7-${RUN}
steps:
  - name: SQ_events
    source:
      topic: nexmark
      format: avro
      event_time: date_time
      lateness: 4s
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
  - name: RNK_highest
    rank: {top: 1, by: price, window: {tumbling: 10s}}
    drop: [window_end, RANKINDEX]
  - name: q7
    target: {table: q7}
