# New users: people who opened an auction in the 10 seconds in which they joined.
name: q8-${RUN}
steps:
  - name: SQ_events
    source:
      topic: nexmark
      format: avro
      event_time: date_time
      lateness: 4s
      ports:
        event_type: integer not null
        date_time: timestamp not null
        id: bigint not null
        name: string not null
        seller: bigint not null
  - name: RTR_type
    router:
      people: event_type = 0
      auctions: event_type = 1
  - name: AGG_people
    from: RTR_type.people
    aggregator: {group_by: [id, name], window: {tumbling: 10s}}
    drop: [window_end]
  - name: AGG_sellers
    from: RTR_type.auctions
    aggregator: {group_by: [seller], window: {tumbling: 10s}}
    drop: [window_end]
  - name: JNR_new_sellers
    joiner: {master: AGG_sellers, detail: AGG_people, match: {seller: id, window_start: window_start}}
    drop: [seller, master.window_start]
  - name: q8
    target: {table: q8}
