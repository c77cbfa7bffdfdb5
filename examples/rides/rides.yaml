name: rides
description: Bike rides joined to the payments that follow within ten minutes, and summed by dock and hour.

steps:
  - name: SQ_payments
    source:
      topic: payments
      event_time: paid_at
      lateness: 30m
      ports: {ride_id: integer not null, paid_at: timestamp, fare: "decimal(6,2)"}

  - name: SQ_rides
    source:
      topic: rides
      event_time: ended_at
      lateness: 30m
      ports: {ride_id: integer not null, dock: string, ended_at: timestamp}

  - name: JNR_paid
    description: Keeps every ride. The time bound lets old rides and payments leave the state.
    joiner:
      master: SQ_payments
      detail: SQ_rides
      match: {ride_id: ride_id}
      type: master_outer
      within: 10m
    drop: [master.ride_id]

  - name: AGG_hour
    aggregator:
      group_by: [dock]
      window: {tumbling: 1h}
      ports:
        rides: COUNT(*)
        unpaid: COUNT(*) - COUNT(fare)
        fares: SUM(fare)

  - name: dock_hours
    target: {table: dock_hours}
