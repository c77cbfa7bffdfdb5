SET 'table.exec.mini-batch.enabled' = 'true';
SET 'table.exec.mini-batch.allow-latency' = '2s';
SET 'table.exec.mini-batch.size' = '50000';
SET 'table.exec.deduplicate.mini-batch.compact-changes-enabled' = 'true';

CREATE TABLE events (
  auction BIGINT NOT NULL, bidder BIGINT NOT NULL, price BIGINT NOT NULL, channel STRING NOT NULL, url STRING NOT NULL,
  date_time TIMESTAMP(3) NOT NULL, extra STRING NOT NULL, WATERMARK FOR date_time AS date_time - INTERVAL '4' SECOND
) LIKE nexmark;
CREATE TABLE q18 (
  auction BIGINT NOT NULL, bidder BIGINT NOT NULL, price BIGINT NOT NULL, channel STRING NOT NULL, url STRING NOT NULL,
  date_time TIMESTAMP(3) NOT NULL, extra STRING NOT NULL, PRIMARY KEY (auction, bidder) NOT ENFORCED
) WITH ('connector' = 'clickhouse', 'url' = '${CLICKHOUSE}');

INSERT INTO q18
SELECT auction, bidder, price, channel, url, date_time, extra FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY auction, bidder ORDER BY date_time DESC) place FROM events WHERE event_type = 2)
WHERE place <= 1;
