name: orders
description: Each order's last record, in a table.

# The addresses come from the STREAMER_* variables of the pod. With a secured Kafka, add:
#
# connections:
#   kafka:
#     tls: {}
#     sasl: {mechanism: SCRAM-SHA-512, user: orders, password: "${KAFKA_PASSWORD}"}

steps:
  - name: SQ_orders
    source:
      topic: orders
      format: json
      key: [order_id]
      ports:
        order_id: bigint
        status: string
        total: decimal(12,2)

  - name: orders
    target: {table: orders}
