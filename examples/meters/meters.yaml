name: meters
description: Meter readings through a DataStage-style Transformer, with stage variables, constraints and a reject link.
timezone: Europe/Oslo
params: {high_kwh: 50}

routines:
  BAND:
    args: {hour: integer}
    value: IF hour >= 6 AND hour < 22 THEN 'day' ELSE 'night'

lookups:
  tariff:
    args: {wanted: string}
    file: tariffs.csv
    types: {price: "decimal(5,2)"}
    match: {band: wanted}
    ports: [price]

reusable:
  clean_meter:
    expression:
      ports:
        meter: UpCase(Trim(meter))

steps:
  - name: SQ_readings
    source:
      topic: readings
      ports:
        meter: string not null
        read_at: timestamp not null
        dial: bigint not null

  - name: EXP_clean
    use: clean_meter

  - name: EXP_usage
    description: v_used reads v_dial before that is set, and so sees the meter's previous reading.
    expression:
      group_by: [meter]
      vars:
        v_used: IF IsNull(v_dial) THEN 0 ELSE dial - v_dial
        v_dial: {value: dial, type: bigint}
        v_count: {value: v_count + 1, type: integer, initial: 0}
        v_band: BAND(GET_DATE_PART(read_at, 'HH24'))
      ports:
        reading_no: v_count
        kwh: IF v_used < 0 THEN ERROR('the dial ran backwards') ELSE v_used
        band: v_band
        charge: v_used * :LKP.tariff(v_band)
        load_id: meter:'/':DateToString(CurrentDate(), "%yyyy%mm%dd")

  - name: RTR_constraints
    description: A row takes every link whose constraint it meets.
    router:
      billable: kwh > 0
      high: kwh >= $$high_kwh

  - name: charges
    from: RTR_constraints.billable
    target: {table: charges, key: [meter, read_at]}

  - name: alerts
    from: RTR_constraints.high
    target: {topic: high-usage, key: [meter], ports: [meter, read_at, kwh]}

  - name: idle_readings
    from: RTR_constraints.default
    target: {table: idle_readings, ports: [meter, read_at]}

  - name: reading_rejects
    from: [SQ_readings.errors, EXP_usage.errors]
    target: {table: reading_rejects}
