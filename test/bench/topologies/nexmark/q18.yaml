# Last bid of each bidder for each auction.
name: q18-${RUN}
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
        channel: string not null
        url: string not null
        date_time: timestamp not null
        extra: string not null
  - name: FIL_bids
    filter: event_type = 2
    drop: [event_type]
  - name: RNK_last
    rank: {top: 1, by: date_time, group_by: [auction, bidder]}
    drop: [RANKINDEX]
  - name: q18
    target: {table: q18}
