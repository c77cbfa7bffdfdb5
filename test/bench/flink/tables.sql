CREATE TABLE feed (order_id Int64, customer_id Int64, product_id Int32, quantity Int32, total Decimal(18,2), status String, country String, city String, email String, note Nullable(String), ordered_at DateTime64(3)) ENGINE MergeTree ORDER BY order_id;
CREATE TABLE product_minutes (window_start DateTime64(3), product_id Int32, revenue Decimal(18,2), n Int64) ENGINE MergeTree ORDER BY (window_start, product_id);
CREATE TABLE top_products AS product_minutes;
CREATE TABLE paid (order_id Int64, customer_id Int64, total Decimal(18,2), method String, paid_at DateTime64(3)) ENGINE MergeTree ORDER BY order_id;
CREATE TABLE open_orders (order_id Int64, city String, status String, total Decimal(18,2), returned UInt8, _version UInt64, _deleted UInt8) ENGINE ReplacingMergeTree(_version, returned) ORDER BY order_id;
CREATE TABLE city_totals (city String, revenue Decimal(18,2), n Int64, _version UInt64, _deleted UInt8) ENGINE ReplacingMergeTree(_version, _deleted) ORDER BY city;
CREATE TABLE sales (order_id Int64, customer_id Int64, segment String, total Decimal(18,2), ordered_at DateTime64(3)) ENGINE MergeTree ORDER BY order_id;
