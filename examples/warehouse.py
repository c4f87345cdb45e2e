"""Makes up a warehouse export for docs/tutorial.md: ten days of impressions, and a table of items.

Needs `pip install duckdb`.
"""

import duckdb

duckdb.sql("""
-- So that the rows keep their order.
SET threads = 1;

-- The same number from 0 to 1 for the same arguments.
CREATE MACRO draw(what, key) AS md5_number_lower(what || key) / 2.0 ** 64;

CREATE TABLE items AS
SELECT range AS item_id,
       ['books', 'garden', 'shoes', 'toys'][1 + range % 4] AS category,
       round(2 + 200 * draw('price', range) ** 2, 2)::DECIMAL(6, 2) AS price
FROM range(400);

CREATE TABLE shown AS
SELECT range AS number,
       DATE '2026-03-01' + (range // 8000)::INT AS dt,
       floor(3000 * draw('user', range) ** 2)::INT AS user_id,
       floor(400 * draw('item', range) ** 2)::INT AS item_id,
       ['desktop', 'phone', 'phone', 'tablet'][1 + floor(4 * draw('device', range))::INT] AS device,
       ['chrome', 'firefox', 'safari'][1 + floor(3 * draw('browser', range))::INT] AS browser,
       1 + floor(10 * draw('position', range))::INT AS position
FROM range(80000);

COPY (
    SELECT dt, user_id, item_id, device, browser, position,
           draw('click', number) < 1 / (1 + exp(
               2 + ln(position) - 2 * draw('keen', user_id) - draw('liked', item_id)
               + (price > 100)::INT - 1.5 * (device = 'phone' AND category = 'toys')::INT
           )) AS clicked
    FROM shown JOIN items USING (item_id) ORDER BY number
) TO 'impressions' (FORMAT parquet, PARTITION_BY dt, COMPRESSION zstd, OVERWRITE);

COPY items TO 'items.parquet';
""")
