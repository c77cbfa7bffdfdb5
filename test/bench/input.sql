-- The input of every workload, as views. They fill the topics, and the answer
-- that each engine must give is a query over them. Every value is a hash of the
-- row's number, so the data is the same each time.

CREATE OR REPLACE VIEW orders AS
SELECT
  toInt64(number) AS order_id,
  toInt64(cityHash64(number, 1) % 100000) AS customer_id,
  toInt64(cityHash64(number, 2) % 5000) AS product_id,
  toInt64(1 + cityHash64(number, 3) % 9) AS quantity,
  CAST(toDecimal64(100 + cityHash64(number, 4) % 99900, 2) / 100, 'Decimal(12, 2)') AS unit_price,
  ['NEW', 'NEW', 'PAID', 'PAID', 'PAID', 'SHIPPED', 'SHIPPED', 'SHIPPED', 'RETURNED', 'TEST'][1 + cityHash64(number, 5) % 10] AS status,
  [' br', 'us ', 'de', 'cn', ' pt ', 'jp'][1 + cityHash64(number, 6) % 6] AS country,
  concat('City of ', toString(cityHash64(number, 7) % 2000)) AS city,
  concat('customer', toString(customer_id), '@example.com') AS email,
  if(cityHash64(number, 8) % 5 = 0, concat('leave at door ', toString(cityHash64(number, 9) % 999), ', ring twice'), NULL) AS note,
  fromUnixTimestamp64Milli(1767225600000 + order_id, 'UTC') AS ordered_at
FROM numbers(${ORDERS});

-- One an order, up to 30 seconds after it.
CREATE OR REPLACE VIEW payments AS
SELECT
  order_id,
  ['card', 'transfer', 'wallet'][1 + cityHash64(order_id, 10) % 3] AS method,
  addMilliseconds(ordered_at, cityHash64(order_id, 11) % 30000) AS paid_at
FROM orders;

-- Orders whose ids come round again: a million ids, or fewer in a small run.
CREATE OR REPLACE VIEW changes AS
SELECT * REPLACE (toInt64(order_id % least(1000000, intDiv(${ORDERS}, 4))) AS order_id) FROM orders;

CREATE OR REPLACE VIEW products AS
SELECT toInt32(number) AS product_id, concat('Category ', toString(number % 40)) AS category
FROM numbers(5000);

-- Each customer before the first order, and then a change of one of them for every tenth order.
CREATE OR REPLACE VIEW customers AS
SELECT
  toInt64(if(number < 100000, number, cityHash64(number, 12) % 100000)) AS customer_id,
  concat('Segment ', toString(cityHash64(number, 13) % 50)) AS segment,
  fromUnixTimestamp64Milli(1767225600000 + (toInt64(number) - 100000) * 10, 'UTC') AS changed_at
FROM numbers(100000 + intDiv(${ORDERS}, 10));
