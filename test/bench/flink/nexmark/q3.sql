CREATE TABLE events (
  id BIGINT NOT NULL, name STRING NOT NULL, city STRING NOT NULL, state STRING NOT NULL, seller BIGINT NOT NULL,
  category BIGINT NOT NULL
) LIKE nexmark;
CREATE TABLE q3 (
  name STRING NOT NULL, city STRING NOT NULL, state STRING NOT NULL, id BIGINT NOT NULL
) WITH ('connector' = 'clickhouse', 'url' = '${CLICKHOUSE}');

INSERT INTO q3
SELECT p.name, p.city, p.state, a.id FROM events a JOIN events p ON a.seller = p.id
WHERE a.event_type = 1 AND a.category = 10 AND p.event_type = 0 AND p.state IN ('OR', 'ID', 'CA');
