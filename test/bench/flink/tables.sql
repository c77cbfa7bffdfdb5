CREATE TABLE product_minutes (window_start DateTime64(3), product_id Int32, revenue Decimal(18,2), n Int64) ENGINE MergeTree ORDER BY (window_start, product_id);
CREATE TABLE top_products AS product_minutes;
CREATE TABLE open_orders (order_id Int64, city String, status String, total Decimal(18,2), returned UInt8, _version UInt64, _deleted UInt8) ENGINE ReplacingMergeTree(_version, returned) ORDER BY order_id;
CREATE TABLE city_totals (city String, revenue Decimal(18,2), n Int64, _version UInt64, _deleted UInt8) ENGINE ReplacingMergeTree(_version, _deleted) ORDER BY city;
