now: 2026-01-13 02:00:00

cases:
  - name: each sample reading takes its links
    given: {SQ_readings: readings.jsonl}
    expect:
      charges:
        - {meter: M-1, reading_no: 2, kwh: 12, band: day, charge: 14.40, load_id: M-1/20260113}
        - {meter: M-2, reading_no: 2, kwh: 60, charge: 72}
        - {meter: M-1, reading_no: 3, kwh: 20, band: night, charge: 9}
      alerts: [{meter: M-2, kwh: 60}]
      RTR_constraints.default: [{meter: M-1, reading_no: 1}, {meter: M-2, reading_no: 1}]
      reading_rejects:
        - {meter: M-2, error_step: EXP_usage, error_message: ran backwards}
        - {meter: M-3, error_step: SQ_readings, error_code: conversion}

  - name: bands go by the clock in Oslo
    given:
      SQ_readings:
        - {meter: M-1, read_at: 2026-07-01T03:59:00Z, dial: 0}
        - {meter: M-1, read_at: 2026-07-01T04:00:00Z, dial: 1}
    expect:
      EXP_usage:
        in_order: [{band: night}, {band: day}]
