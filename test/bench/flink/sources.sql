SET 'parallelism.default' = '${PARALLELISM}';
SET 'pipeline.object-reuse' = 'true';
SET 'restart-strategy.type' = 'none';
SET 'execution.checkpointing.interval' = '10s';
SET 'execution.checkpointing.checkpoints-after-tasks-finish' = 'false';
SET 'execution.checkpointing.dir' = 'file://${CHECKPOINTS}';
SET 'taskmanager.memory.managed.size' = '512m';
SET 'table.exec.sink.upsert-materialize' = 'NONE';

CREATE TABLE orders (
  order_id BIGINT NOT NULL, customer_id BIGINT NOT NULL, product_id INT NOT NULL, quantity INT NOT NULL,
  unit_price DECIMAL(12,2) NOT NULL, status STRING NOT NULL, country STRING NOT NULL, city STRING NOT NULL,
  email STRING NOT NULL, note STRING, ordered_at TIMESTAMP(3) NOT NULL,
  arrived AS PROCTIME(), WATERMARK FOR ordered_at AS ordered_at - INTERVAL '30' SECOND
) WITH (
  'connector' = 'kafka', 'topic' = 'orders', 'properties.bootstrap.servers' = '${KAFKA}',
  'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset',
  'properties.max.poll.records' = '10000', 'properties.receive.buffer.bytes' = '-1',
  'format' = 'avro-confluent', 'avro-confluent.url' = '${REGISTRY}');

CREATE TABLE payments (
  order_id BIGINT NOT NULL, `method` STRING NOT NULL, paid_at TIMESTAMP(3) NOT NULL,
  WATERMARK FOR paid_at AS paid_at - INTERVAL '30' SECOND
) WITH (
  'connector' = 'kafka', 'topic' = 'payments', 'properties.bootstrap.servers' = '${KAFKA}',
  'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset',
  'properties.max.poll.records' = '10000', 'properties.receive.buffer.bytes' = '-1',
  'format' = 'avro-confluent', 'avro-confluent.url' = '${REGISTRY}');
