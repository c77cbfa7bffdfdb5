# User sessions: the bids that each person made with no pause of 10 seconds.
name: q11-${RUN}
steps:
  - name: SQ_events
    source:
      topic: nexmark
      format: avro
      event_time: date_time
      lateness: 4s
      ports:
        event_type: integer not null
        bidder: bigint not null
        date_time: timestamp not null
  - name: FIL_bids
    filter: event_type = 2
    drop: [event_type]
  - name: AGG_sessions
    aggregator:
      group_by: [bidder]
      window: {session: 10s}
      ports:
        bid_count: COUNT(*)
  - name: q11
    target: {table: q11}
