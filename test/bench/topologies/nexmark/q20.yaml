# Expand: the bids in category 10, each with its auction.
name: q20-${RUN}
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
        channel: string not null
        url: string not null
        date_time: timestamp not null
        extra: string not null
  - name: FIL_auctions
    filter: event_type = 1 AND category = 10
    drop: [event_type, auction, bidder, price, channel, url]
  - name: FIL_bids
    from: SQ_events
    filter: event_type = 2
    drop: [event_type, id, item_name, description, initial_bid, reserve, expires, seller, category]
  - name: JNR_auction
    joiner: {master: FIL_auctions, detail: FIL_bids, match: {id: auction}}
    drop: [id]
  - name: q20
    target: {table: q20}
