CREATE TABLE changes WITH ('topic' = 'changes') LIKE orders;
CREATE TABLE latest (
  order_id BIGINT PRIMARY KEY NOT ENFORCED, customer_id BIGINT, product_id INT, quantity INT, unit_price DECIMAL(12,2),
  status STRING, country STRING, city STRING, email STRING, note STRING, ordered_at TIMESTAMP(3)
) WITH (
  'connector' = 'jdbc', 'url' = '${JDBC}&reWriteBatchedInserts=true', 'table-name' = 'latest',
  'sink.buffer-flush.max-rows' = '50000', 'sink.buffer-flush.interval' = '1s');

INSERT INTO latest
SELECT order_id, customer_id, product_id, quantity, unit_price, status, country, city, email, note, ordered_at FROM changes;
