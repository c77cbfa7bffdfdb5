name: large-state-${RUN}
state_memory: ${STATE_MEMORY}
steps:
  - name: SQ_revisions
    source: {topic: "${REVISIONS}", format: avro}
  - name: EXP_before
    expression:
      group_by: [document]
      vars:
        v_before: SUBSTR(v_body, 1, 8) || SUBSTR(v_body, -8)
        v_body: body
      ports:
        replaced: v_before
    drop: [body]
  - name: replacements
    target: {table: replacements}
