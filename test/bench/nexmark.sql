-- Nexmark's events, with the defaults of its generator (github.com/nexmark/nexmark).
-- As in input.sql, every value is a hash of the row's number. A field that is not of the event's type is 0 or empty.

CREATE OR REPLACE VIEW nexmark AS
WITH
  (salt, choices) -> toInt64(cityHash64(number, salt) % choices) AS pick,
  assumeNotNull((SELECT arrayStringConcat(arrayMap(i -> char(97 + cityHash64(i) % 26), range(1048576))))) AS alphabet_soup,
  (seed, size) -> substring(alphabet_soup, 1 + seed % 1047552, size) AS letters,
  (seed, bound) -> letters(seed, 3 + intHash32(seed) % (bound - 3)) AS word,
  salt -> toInt64(round(100 * exp10(pick(salt, 6000000000) / 1e9))) AS any_price,

  -- Of each 50 events, one is a person, three are auctions and 46 are bids. There are 10,000 a second.
  toInt64(number % 50) AS place,
  place = 0 AS is_person,
  place BETWEEN 1 AND 3 AS is_auction,
  place > 3 AS is_bid,
  1767225600000 + toInt64(intDiv(number, 10)) AS millis,

  -- Ids start at 1,000. Each hundredth person and auction is hot until the next one comes.
  -- Else a choice falls on the last 1,000 people or 100 auctions, or on the next 10.
  1000 + toInt64(intDiv(number, 50)) AS last_person,
  1000 + 3 * toInt64(intDiv(number, 50)) + least(place - 1, 2) AS last_auction,
  last_person + 10 - pick(1, least(last_person - 999, 1000) + 10) AS active_person,
  last_auction + 10 - pick(2, least(last_auction - 1000, 100) + 11) AS open_auction,
  pick(3, 4) > 0 AS by_hot_person,

  -- Half of the bids come through four channels, and the others through 10,000. A channel has one URL.
  if(pick(4, 2) = 0, 10000 + pick(5, 4), pick(5, 10000)) AS channel_id,
  part -> word(cityHash64(channel_id, part), 5) AS folder,

  -- `extra` brings the fields that Nexmark counts to a mean of 200, 500 and 100 bytes, give or take a fifth of itself.
  multiIf(
    is_person, 192 - length(name) - length(email_address) - length(credit_card) - length(city) - length(state),
    is_auction, 452 - length(item_name) - length(description),
    68) AS padding
SELECT
  toInt64(is_auction + 2 * is_bid) AS event_type,
  fromUnixTimestamp64Milli(millis, 'UTC') AS date_time,
  multiIf(is_person, last_person, is_auction, last_auction, 0) AS id,

  if(is_person, concat(word(pick(6, 11) * 10, 7), ' ', word(pick(7, 9) * 10 + 200, 9)), '') AS name,
  if(is_person, concat(word(cityHash64(number, 8), 7), '@', word(cityHash64(number, 9), 5), '.com'), '') AS email_address,
  if(is_person, format('{} {} {} {}', 1000 + pick(10, 9000), 1000 + pick(11, 9000), 1000 + pick(12, 9000), 1000 + pick(13, 9000)), '') AS credit_card,
  if(is_person, concat('City ', toString(pick(14, 10))), '') AS city,
  if(is_person, ['AZ', 'CA', 'ID', 'OR', 'WA', 'WY'][1 + pick(15, 6)], '') AS state,

  if(is_auction, word(cityHash64(number, 16), 20), '') AS item_name,
  if(is_auction, word(cityHash64(number, 17), 100), '') AS description,
  if(is_auction, any_price(18), 0) AS initial_bid,
  if(is_auction, initial_bid + any_price(19), 0) AS reserve,
  -- On average, an auction lasts until 100 more have begun.
  fromUnixTimestamp64Milli(if(is_auction, millis + 1 + pick(20, 333), 0), 'UTC') AS expires,
  if(is_auction, if(by_hot_person, last_person - last_person % 100, active_person), 0) AS seller,
  if(is_auction, 10 + pick(21, 5), 0) AS category,

  if(is_bid, if(pick(22, 2) > 0, last_auction - last_auction % 100, open_auction), 0) AS auction,
  if(is_bid, if(by_hot_person, last_person - last_person % 100 + 1, active_person), 0) AS bidder,
  if(is_bid, any_price(23), 0) AS price,
  if(is_bid, if(channel_id < 10000, concat('channel-', toString(channel_id)), ['search', 'social', 'email', 'app'][1 + channel_id % 4]), '') AS channel,
  if(is_bid, concat('https://www.example.com/', folder(1), '/', folder(2), '/', folder(3), '/item.htm?query=1',
    if(channel_id < 10000 AND channel_id % 10 > 0, concat('&channel_id=', toString(intDiv(intHash32(channel_id), 2))), '')), '') AS url,

  letters(cityHash64(number, 24), toInt64(round(padding * (0.8 + pick(25, 1000) / 2500)))) AS extra
FROM numbers(${EVENTS});

CREATE OR REPLACE VIEW people AS
SELECT id, name, city, state, date_time FROM nexmark WHERE event_type = 0;

CREATE OR REPLACE VIEW auctions AS
SELECT id, item_name, description, initial_bid, reserve, date_time, expires, seller, category, extra FROM nexmark WHERE event_type = 1;

CREATE OR REPLACE VIEW bids AS
SELECT auction, bidder, price, channel, url, date_time, extra FROM nexmark WHERE event_type = 2;

-- Where either of two tied bids is right, a result must at least be a whole bid of the input.
CREATE OR REPLACE TABLE known_bids ENGINE = Set SETTINGS persistent = 0 AS
SELECT cityHash64(auction, bidder, price, channel, url, toUnixTimestamp64Milli(date_time), extra) AS hash FROM bids;
