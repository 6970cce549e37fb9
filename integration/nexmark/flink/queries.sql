-- tables
CREATE TABLE events (
  kind INT, ms BIGINT, ts TIMESTAMP(3),
  p ROW<id BIGINT, ms BIGINT, name STRING, email STRING, card STRING, city STRING, state STRING, extra STRING>,
  a ROW<id BIGINT, ms BIGINT, expires BIGINT, seller BIGINT, category BIGINT, initial_bid BIGINT, reserve BIGINT, item STRING, description STRING, extra STRING>,
  b ROW<number BIGINT, ms BIGINT, auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, extra STRING>,
  WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH ('connector' = 'nexmark', 'role' = '$ROLE');
CREATE TABLE side (id BIGINT, text STRING) WITH ('connector' = 'nexmark');
CREATE VIEW person AS SELECT p.id, p.name, p.city, p.state, ts FROM events WHERE kind = 0;
CREATE VIEW auction AS
  SELECT a.id, ms, a.expires, a.seller, a.category, a.initial_bid, a.reserve, a.item, a.description, a.extra, ts FROM events WHERE kind = 1;
CREATE VIEW bid AS SELECT b.number, ms, b.auction, b.bidder, b.price, b.channel, b.url, b.extra, ts FROM events WHERE kind = 2;
CREATE VIEW clocked_bid AS SELECT *, PROCTIME() AS arrived FROM bid

-- q0
SELECT auction, bidder, price, ms, extra FROM bid

-- q1
SELECT auction, bidder, price * 908 AS euros, ms, extra FROM bid

-- q2
SELECT auction, price FROM bid WHERE MOD(auction, 123) = 0

-- urgent
SELECT number, auction, price FROM bid WHERE MOD(auction, 123) = 0

-- q3
SELECT A.id, P.name, P.city, P.state FROM auction A JOIN person P ON A.seller = P.id
WHERE A.category = 10 AND P.state IN ('OR', 'ID', 'CA')

-- q4
SELECT category, AVG(highest) FROM (
  SELECT A.category, MAX(B.price) AS highest FROM auction A JOIN bid B ON A.id = B.auction AND B.ms BETWEEN A.ms AND A.expires
  GROUP BY A.id, A.category
) GROUP BY category

-- q5
WITH counts AS (
  SELECT auction, COUNT(*) AS bids, window_start, window_end
  FROM TABLE(HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND)) GROUP BY auction, window_start, window_end
), most AS (SELECT MAX(bids) AS bids, window_start, window_end FROM counts GROUP BY window_start, window_end)
SELECT C.auction, C.bids, C.window_end FROM counts C
JOIN most M ON C.window_start = M.window_start AND C.window_end = M.window_end AND C.bids = M.bids

-- q7
WITH windowed AS (SELECT * FROM TABLE(TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '10' SECOND))),
  highest AS (SELECT MAX(price) AS price, window_start, window_end FROM windowed GROUP BY window_start, window_end)
SELECT B.auction, B.bidder, B.price, B.ms, B.extra FROM windowed B
JOIN highest H ON B.window_start = H.window_start AND B.window_end = H.window_end AND B.price = H.price

-- q8
SELECT P.id, P.window_start, P.name FROM (
  SELECT id, name, window_start, window_end FROM TABLE(TUMBLE(TABLE person, DESCRIPTOR(ts), INTERVAL '10' SECOND))
  GROUP BY id, name, window_start, window_end
) P JOIN (
  SELECT seller, window_start, window_end FROM TABLE(TUMBLE(TABLE auction, DESCRIPTOR(ts), INTERVAL '10' SECOND))
  GROUP BY seller, window_start, window_end
) A ON P.id = A.seller AND P.window_start = A.window_start AND P.window_end = A.window_end

-- q9
SELECT auction, bidder, price, ms, channel, url, extra, opened, expires, seller, category, initial_bid, reserve, item, description, auction_extra FROM (
  SELECT B.auction, B.bidder, B.price, B.ms, B.channel, B.url, B.extra,
  A.ms AS opened, A.expires, A.seller, A.category, A.initial_bid, A.reserve, A.item, A.description, A.extra AS auction_extra,
  ROW_NUMBER() OVER (PARTITION BY B.auction ORDER BY B.price DESC, B.number) AS place
  FROM auction A JOIN bid B ON A.id = B.auction AND B.ms BETWEEN A.ms AND A.expires
) WHERE place <= 1

-- q10
SELECT auction, bidder, price, ms, ms / 60000 AS minutes, extra FROM bid

-- q11: a Flink session takes in a bid that is exactly its gap away, so that gap is a millisecond less
SELECT bidder, COUNT(*), SESSION_START(ts, INTERVAL '9.999' SECOND), SESSION_END(ts, INTERVAL '9.999' SECOND) + INTERVAL '0.001' SECOND
FROM bid GROUP BY bidder, SESSION(ts, INTERVAL '9.999' SECOND)

-- q12
SELECT bidder, COUNT(*) FROM TABLE(TUMBLE(TABLE clocked_bid, DESCRIPTOR(arrived), INTERVAL '10' SECOND))
GROUP BY bidder, window_start, window_end

-- q13
SELECT B.auction, B.bidder, B.price, B.ms, S.text FROM clocked_bid B
JOIN side FOR SYSTEM_TIME AS OF B.arrived AS S ON MOD(B.auction, CAST(10000 AS BIGINT)) = S.id

-- q14
SELECT auction, bidder, price * 908 AS euros, ms, count_char(extra, 'c'),
  CASE WHEN HOUR(ts) BETWEEN 8 AND 18 THEN 'dayTime' WHEN HOUR(ts) <= 6 OR HOUR(ts) >= 20 THEN 'nightTime' ELSE 'otherTime' END, extra
FROM bid WHERE price * 908 > 1000000000 AND price * 908 < 50000000000

-- q15
SELECT ms / 86400000,
  COUNT(*),
  COUNT(*) FILTER (WHERE price < 10000),
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000),
  COUNT(*) FILTER (WHERE price >= 1000000),
  COUNT(DISTINCT bidder),
  COUNT(DISTINCT bidder) FILTER (WHERE price < 10000),
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000),
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 1000000),
  COUNT(DISTINCT auction),
  COUNT(DISTINCT auction) FILTER (WHERE price < 10000),
  COUNT(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000),
  COUNT(DISTINCT auction) FILTER (WHERE price >= 1000000)
FROM bid GROUP BY ms / 86400000

-- q16
SELECT ms / 86400000, MAX(MOD(ms, 86400000) / 60000), channel,
  COUNT(*),
  COUNT(*) FILTER (WHERE price < 10000),
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000),
  COUNT(*) FILTER (WHERE price >= 1000000),
  COUNT(DISTINCT bidder),
  COUNT(DISTINCT bidder) FILTER (WHERE price < 10000),
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000),
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 1000000),
  COUNT(DISTINCT auction),
  COUNT(DISTINCT auction) FILTER (WHERE price < 10000),
  COUNT(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000),
  COUNT(DISTINCT auction) FILTER (WHERE price >= 1000000)
FROM bid GROUP BY channel, ms / 86400000

-- q17
SELECT auction, ms / 86400000,
  COUNT(*),
  COUNT(*) FILTER (WHERE price < 10000),
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000),
  COUNT(*) FILTER (WHERE price >= 1000000),
  MIN(price), MAX(price), AVG(price), SUM(price)
FROM bid GROUP BY auction, ms / 86400000

-- q18
SELECT auction, bidder, price, ms, channel, url, extra FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY bidder, auction ORDER BY number DESC) AS place FROM bid
) WHERE place <= 1

-- q19
SELECT auction, bidder, price, ms, channel, url, extra, place FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC, number) AS place FROM bid
) WHERE place <= 10

-- q20
SELECT B.auction, B.bidder, B.price, B.ms, B.channel, B.url, B.extra,
  A.ms AS opened, A.expires, A.seller, A.category, A.initial_bid, A.reserve, A.item, A.description, A.extra AS auction_extra
FROM bid B JOIN auction A ON B.auction = A.id WHERE A.category = 10

-- q21
SELECT * FROM (
  SELECT auction, bidder, price, channel, CASE LOWER(channel)
    WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
    ELSE REGEXP_EXTRACT(url, '(&|^)channel_id=([^&]*)', 2) END AS id FROM bid
) WHERE id IS NOT NULL

-- q22
SELECT auction, bidder, price, channel, SPLIT_INDEX(url, '/', 3), SPLIT_INDEX(url, '/', 4), SPLIT_INDEX(url, '/', 5) FROM bid
