# Local item suggestion: who in three states sells in category 10.
name: q3-${RUN}
steps:
  - name: SQ_events
    source:
      topic: nexmark
      format: avro
      ports:
        event_type: integer not null
        id: bigint not null
        name: string not null
        city: string not null
        state: string not null
        seller: bigint not null
        category: bigint not null
  - name: FIL_people
    filter: event_type = 0 AND IN(state, 'OR', 'ID', 'CA')
    drop: [event_type, seller, category]
  - name: FIL_auctions
    from: SQ_events
    filter: event_type = 1 AND category = 10
    drop: [event_type, name, city, state, category]
  - name: JNR_sellers
    joiner: {master: FIL_people, detail: FIL_auctions, match: {id: seller}}
    drop: [seller, master.id]
  - name: q3
    target: {table: q3}
