SET 'state.backend.type' = 'rocksdb';
SET 'state.backend.rocksdb.memory.fixed-per-tm' = '${STATE_MEMORY}';
SET 'state.backend.rocksdb.memory.managed' = 'false';
SET 'state.backend.rocksdb.use-bloom-filter' = 'true';
SET 'state.backend.rocksdb.compression.per.level' = 'NO_COMPRESSION';
SET 'state.backend.rocksdb.memory.partitioned-index-filters' = 'true';
SET 'execution.checkpointing.incremental' = 'true';
SET 'execution.checkpointing.interval' = '3min';

CREATE TABLE revisions (revision BIGINT NOT NULL, document BIGINT NOT NULL, body STRING NOT NULL, arrived AS PROCTIME()
) WITH (
  'connector' = 'kafka', 'topic' = 'revisions', 'properties.bootstrap.servers' = '${KAFKA}',
  'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset',
  'properties.max.poll.records' = '10000', 'properties.receive.buffer.bytes' = '-1',
  'format' = 'avro-confluent', 'avro-confluent.url' = '${REGISTRY}');

CREATE TABLE replacements (revision BIGINT NOT NULL, document BIGINT NOT NULL, replaced STRING NOT NULL)
WITH ('connector' = 'clickhouse', 'url' = '${CLICKHOUSE}');

CREATE TEMPORARY FUNCTION ends_before AS 'EndsBefore';

INSERT INTO replacements
SELECT revision, document, ends_before(body) OVER (PARTITION BY document ORDER BY arrived) FROM revisions;
