CREATE TABLE customers (
  customer_id BIGINT NOT NULL, segment STRING NOT NULL, changed_at TIMESTAMP(3) NOT NULL,
  WATERMARK FOR changed_at AS changed_at - INTERVAL '30' SECOND
) WITH (
  'connector' = 'kafka', 'topic' = 'customers', 'properties.bootstrap.servers' = '${KAFKA}',
  'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset',
  'properties.max.poll.records' = '10000', 'properties.receive.buffer.bytes' = '-1',
  'format' = 'avro-confluent', 'avro-confluent.url' = '${REGISTRY}');
CREATE TABLE sales (order_id BIGINT NOT NULL, customer_id BIGINT NOT NULL, segment STRING NOT NULL, total DECIMAL(18,2) NOT NULL, ordered_at TIMESTAMP(3) NOT NULL)
WITH ('connector' = 'clickhouse', 'url' = '${CLICKHOUSE}');

CREATE VIEW versions AS SELECT customer_id, segment, changed_at FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY customer_id ORDER BY changed_at DESC) place FROM customers)
WHERE place = 1;

INSERT INTO sales
SELECT o.order_id, o.customer_id, c.segment, o.unit_price * o.quantity, CAST(o.ordered_at AS TIMESTAMP(3))
FROM orders o JOIN versions FOR SYSTEM_TIME AS OF o.ordered_at c ON o.customer_id = c.customer_id;
