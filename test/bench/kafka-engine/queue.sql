-- Only a named collection can set librdkafka's properties from SQL. By default,
-- a consumer whose queue has been full fetches nothing for a second.
DROP NAMED COLLECTION IF EXISTS bench_consumers;
CREATE NAMED COLLECTION bench_consumers AS
  kafka_broker_list = '${KAFKA}', kafka_topic_list = '${TOPIC}', kafka_group_name = '${GROUP}', kafka_format = '${FORMAT}',
  `kafka.fetch_queue_backoff_ms` = 10, `kafka.fetch_wait_max_ms` = 50, `kafka.heartbeat_interval_ms` = 200;

-- A block ends after ten empty polls, so short polls keep the last one from waiting.
CREATE TABLE queue (${COLUMNS}) ENGINE = Kafka(bench_consumers) SETTINGS
  format_avro_schema_registry_url = '${REGISTRY}',
  kafka_num_consumers = ${CONSUMERS}, kafka_thread_per_consumer = 1,
  kafka_max_block_size = 1048576, kafka_poll_max_batch_size = 65536, kafka_poll_timeout_ms = 20;
