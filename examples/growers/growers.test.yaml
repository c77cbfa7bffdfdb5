cases:
  - name: the sample file loads, less its unknown region
    expect:
      dim_grower.table:
        - {grower: Misty Ridge Estate, region: Darjeeling, version: 1}
        - {grower: Two Rivers Garden, organic: false, is_current: true}
        - {grower: Blue Heron Tea, country: Japan}
        - {grower: Red Clay Cooperative, country: Kenya}
      grower_rejects:
        - {grower_id: 5, error_step: LKP_region}

  - name: a new phone number reaches every version, and the contract stays
    given:
      SQ_growers:
        - {grower_id: 1, grower: Hilltop, contract: first, region_code: ASM, phone: "1", edited_on: 2026-01-01}
        - {grower_id: 1, grower: Hilltop, contract: second, region_code: DAR, phone: "1", edited_on: 2026-02-01}
        - {grower_id: 1, grower: Hilltop, contract: third, region_code: DAR, phone: "2", edited_on: 2026-03-01}
    expect:
      dim_grower.table:
        - {grower_sk: 1, region: Assam, phone: "2", contract: first, valid_to: 2026-02-01}
        - {grower_sk: 2, region: Darjeeling, phone: "2", contract: first, is_current: true}

  - name: a line with no date is rejected, and the rest loads
    given:
      SQ_growers:
        - {grower_id: 1, grower: Hilltop, region_code: ASM, edited_on: last week}
        - {grower_id: 2, grower: Lakeside, region_code: ASM, edited_on: 2026-01-01}
    expect:
      dim_grower: [{grower_id: 2, grower_sk: 1}]
      SQ_growers.errors: [{grower_id: 1, error_code: conversion}]
