# Hot items: every 2 seconds, the auctions with the most bids in the last 10.
name: q5-${RUN}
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
        date_time: timestamp not null
  - name: FIL_bids
    filter: event_type = 2
    drop: [event_type]
  - name: AGG_bids
    aggregator:
      group_by: [auction]
      window: {hopping: 10s, every: 2s}
      ports:
        num: COUNT(*)
  - name: RNK_hottest
    rank: {top: 1, by: num, group_by: [window_start], ties: keep}
    drop: [window_end, RANKINDEX]
  - name: q5
    target: {table: q5}
