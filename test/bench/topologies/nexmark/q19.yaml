# The ten highest bids of each auction.
name: q19-${RUN}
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
  - name: RNK_top10
    rank: {top: 10, by: price, group_by: [auction]}
    drop: [RANKINDEX]
  - name: q19
    target: {table: q19}
