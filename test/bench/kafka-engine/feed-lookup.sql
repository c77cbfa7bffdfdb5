CREATE DICTIONARY categories (product_id UInt64, category String) PRIMARY KEY product_id
SOURCE(CLICKHOUSE(TABLE dim_product)) LAYOUT(FLAT()) LIFETIME(60);

CREATE MATERIALIZED VIEW feed ENGINE = MergeTree ORDER BY () AS
SELECT order_id, customer_id, product_id, quantity, toDecimal64(unit_price * quantity, 2) AS total,
  status, upper(trimBoth(country)) AS country, city, email, note, ordered_at,
  dictGet(categories, 'category', toUInt64(product_id)) AS category
FROM queue WHERE status != 'TEST';
