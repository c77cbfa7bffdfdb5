SET 'table.exec.mini-batch.enabled' = 'true';
SET 'table.exec.mini-batch.allow-latency' = '2s';
SET 'table.exec.mini-batch.size' = '50000';
SET 'table.optimizer.agg-phase-strategy' = 'TWO_PHASE';

CREATE TABLE events (
  date_time TIMESTAMP(3) NOT NULL, id BIGINT NOT NULL, expires TIMESTAMP(3) NOT NULL, category BIGINT NOT NULL,
  auction BIGINT NOT NULL, price BIGINT NOT NULL
) LIKE nexmark;
CREATE TABLE q4 (
  category BIGINT NOT NULL, average BIGINT NOT NULL, PRIMARY KEY (category) NOT ENFORCED
) WITH ('connector' = 'clickhouse', 'url' = '${CLICKHOUSE}');

INSERT INTO q4
SELECT category, AVG(winning) FROM (
  SELECT a.category, MAX(b.price) winning
  FROM events a JOIN events b ON a.id = b.auction AND b.date_time BETWEEN a.date_time AND a.expires
  WHERE a.event_type = 1 AND b.event_type = 2 GROUP BY a.id, a.category)
GROUP BY category;
