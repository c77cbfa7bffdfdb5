CREATE TABLE events (
  auction BIGINT NOT NULL, price BIGINT NOT NULL
) LIKE nexmark;
CREATE TABLE q2 (
  auction BIGINT NOT NULL, price BIGINT NOT NULL
) WITH ('connector' = 'clickhouse', 'url' = '${CLICKHOUSE}');

INSERT INTO q2 SELECT auction, price FROM events WHERE event_type = 2 AND MOD(auction, 123) = 0;
