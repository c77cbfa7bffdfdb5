CREATE TABLE events (
  auction BIGINT NOT NULL, bidder BIGINT NOT NULL, price BIGINT NOT NULL, channel STRING NOT NULL, url STRING NOT NULL,
  date_time TIMESTAMP(3) NOT NULL, extra STRING NOT NULL
) LIKE nexmark;
CREATE TABLE q19 (
  auction BIGINT NOT NULL, bidder BIGINT NOT NULL, price BIGINT NOT NULL, channel STRING NOT NULL, url STRING NOT NULL,
  date_time TIMESTAMP(3) NOT NULL, extra STRING NOT NULL, _place INT NOT NULL,
  PRIMARY KEY (auction, _place) NOT ENFORCED
) WITH ('connector' = 'clickhouse', 'url' = '${CLICKHOUSE}');

INSERT INTO q19
SELECT auction, bidder, price, channel, url, date_time, extra, CAST(place AS INT) FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC) place FROM events WHERE event_type = 2)
WHERE place <= 10;
