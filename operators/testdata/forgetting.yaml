# The tables of state that every_step.yaml does not make.
name: forgetting
steps:
  - name: events
    source:
      topic: events
      ports: {id: bigint not null, shop: string, kind: string, amount: "decimal(9,2)", weight: double, at: timestamp}
      event_time: at
      lateness: 1m
  - {name: shops, source: {topic: shops, ports: {shop: string not null, city: string, size: integer, at: timestamp}, key: [shop]}}
  - {name: changes, source: {topic: changes, format: debezium, key: [id], ports: {id: bigint not null}, forget_after: 1h}}
  - {name: changed, target: {table: changed}}

  - {name: cities, from: shops, aggregator: {group_by: [city], ports: {sizes: COUNT(DISTINCT size)}, forget_after: 1h}}
  - {name: by_sizes, aggregator: {group_by: [sizes], ports: {cities: COUNT(*)}}}
  - {name: hours, from: events, aggregator: {group_by: [shop], window: {tumbling: 1h}, ports: {middle: MEDIAN(amount)}, forget_after: 1h}}
  - name: visits
    aggregator: {group_by: [shop], window: {session: 1m}, ports: {middles: COUNT(DISTINCT middle), most: MAX(middle)}, forget_after: 1h}
  - {name: sized, joiner: {master: shops, detail: events, match: {size: amount}, type: full_outer, forget_after: 1h}}
  - {name: largest, from: shops, rank: {top: 1, by: size, group_by: [city], forget_after: 1h}}
  - {name: once, from: events, deduplicate: {key: [weight, shop], forget_after: 1h}}
  - {name: summed, from: events, expression: {group_by: [shop], ports: {so_far: CUME(amount)}, forget_after: 1h}}
  - {name: updated, from: events, target: {topic: updated, key: [shop], update: [amount]}}
