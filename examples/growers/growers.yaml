name: growers
description: A tea importer's growers, from a nightly file into a dimension with history.

params: {file: growers.csv}

routines:
  TIDY:
    description: One space between words, and none around them.
    args: {text: string}
    value: REG_REPLACE(LTRIM(RTRIM(text)), ' +', ' ')

steps:
  - name: SQ_growers
    source:
      file: $$file
      ports:
        grower_id: integer not null
        grower: string not null
        contract: string
        region_code: string
        organic: boolean
        phone: string
        edited_on: date not null

  - name: EXP_tidy
    expression:
      ports:
        grower: TIDY(grower)
        region_code: UPPER(TIDY(region_code))

  - name: LKP_region
    lookup:
      file: regions.csv
      match: {code: region_code}
      ports: [region, country]
      on_miss: error
    drop: [region_code]

  - name: dim_grower
    description: A move or a new certificate opens a version. A new name or phone number does not.
    dimension:
      table: dim_grower
      key: [grower_id]
      surrogate: grower_sk
      effective: edited_on
      history: [region, country, organic]
      overwrite: [grower, phone]
      keep: [contract]

  - name: grower_rejects
    description: The lines of the last file that someone has to mend.
    from: [SQ_growers.errors, LKP_region.errors]
    target:
      table: grower_rejects
      mode: replace
      ports: [grower_id, error_step, error_message]
