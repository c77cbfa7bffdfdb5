name: tea_nightly
description: Loads the growers, then the deliveries that look them up, and checks the result.
params: {growers_file: growers-february.csv, most_rejects: 0}

tasks:
  - name: growers
    run: growers/growers.yaml
    params: {file: $$growers_file}
    timeout: 10m

  - name: few_rejects
    sql: SELECT throwIf(count() > $$most_rejects, 'too many growers were rejected') FROM grower_rejects
    after: {growers: success}

  - name: deliveries
    run: deliveries/deliveries.yaml
    after: {few_rejects: success}
    retries: 2

  - name: publish
    sql: CREATE OR REPLACE VIEW best_growers AS SELECT month, grower_id, cost FROM top_growers WHERE RANKINDEX = 1
    after: {deliveries: success}

  - name: alert
    command: [echo, the nightly load needs attention]
    after: {growers: failure, few_rejects: failure, deliveries: failure}
    when: any
