# Winning bids: each auction with its highest bid, or the earliest of those.
name: q9-${RUN}
steps:
  - name: SQ_events
    source:
      topic: nexmark
      format: avro
      ports:
        event_type: integer not null
        id: bigint not null
        item_name: string not null
        description: string not null
        initial_bid: bigint not null
        reserve: bigint not null
        expires: timestamp not null
        seller: bigint not null
        category: bigint not null
        auction: bigint not null
        bidder: bigint not null
        price: bigint not null
        date_time: timestamp not null
        extra: string not null
  - name: FIL_auctions
    filter: event_type = 1
    drop: [event_type, auction, bidder, price]
  - name: FIL_bids
    from: SQ_events
    filter: event_type = 2
    drop: [event_type, id, item_name, description, initial_bid, reserve, expires, seller, category]
  - name: JNR_in_time
    joiner:
      master: FIL_auctions
      detail: FIL_bids
      match: {id: auction}
      where: date_time >= master.date_time AND date_time <= expires
  - name: RNK_winner
    rank: {top: 1, by: price, then_by: [date_time], group_by: [id]}
    drop: [RANKINDEX]
  - name: q9
    target: {table: q9}
