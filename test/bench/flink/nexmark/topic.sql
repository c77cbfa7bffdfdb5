-- As in Nexmark's own configuration.
SET 'execution.checkpointing.interval' = '180s';

-- Each query adds the fields that it reads, so that the others are skipped.
CREATE TABLE nexmark (event_type INT NOT NULL) WITH (
  'connector' = 'kafka', 'topic' = 'nexmark', 'properties.bootstrap.servers' = '${KAFKA}',
  'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset',
  'properties.max.poll.records' = '10000', 'properties.receive.buffer.bytes' = '-1',
  'format' = 'avro-confluent', 'avro-confluent.url' = '${REGISTRY}');
