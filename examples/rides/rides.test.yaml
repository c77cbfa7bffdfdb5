cases:
  - name: a payment after ten minutes does not count
    given: {SQ_rides: rides.csv, SQ_payments: payments.csv}
    expect:
      dock_hours:
        - {dock: Harbour, window_start: 2026-05-04 08:00:00, rides: 3, unpaid: 1, fares: 6.50}
        - {dock: Station, window_start: 2026-05-04 08:00:00, rides: 1, unpaid: 0, fares: 3.10}
        - {dock: Station, window_start: 2026-05-04 09:00:00, rides: 1, unpaid: 0, fares: 1.80}

  - name: a ride that comes over half an hour late takes the red link
    given:
      SQ_rides:
        - {ride_id: 1, dock: Harbour, ended_at: 2026-05-04 10:00:00}
        - {ride_id: 2, dock: Harbour, ended_at: 2026-05-04 09:29:00}
    expect:
      JNR_paid: [{ride_id: 1, fare: null}]
      JNR_paid.errors: [{ride_id: 2, error_code: late}]
