package main

import (
	"path"
	"slices"
)

const (
	// nexmarkFolder holds the queries, in topologies/ and in flink/. As an item of -workloads, it stands for them all.
	nexmarkFolder = "nexmark"
	defaultEvents = 3_000_000
)

var nexmarkEvents = topic{name: "nexmark", view: "nexmark", partition: "rowNumberInAllBlocks()",
	schema: "schemas/nexmark.avsc", fields: slices.Concat(
		[]field{long, long, long},
		[]field{text, text, text, text, text},             // a person's
		[]field{text, text, long, long, long, long, long}, // an auction's
		[]field{long, long, long, text, text},             // a bid's
		[]field{text},
	)}

const (
	bidTime     = "toUnixTimestamp64Milli(date_time)"
	windowStart = "toUnixTimestamp64Milli(window_start)"
	bidColumns  = "auction, bidder, price, " + bidTime + ", extra"
	knownBid    = "cityHash64(auction, bidder, price, channel, url, " + bidTime + ", extra) IN default.known_bids"
	// streamer's joiner gives the names that start with "master.".
	auctionColumns = `item_name, description, initial_bid, reserve, toUnixTimestamp64Milli(expires), seller, category,
		toUnixTimestamp64Milli("master.date_time"), "master.extra"`

	tenSeconds   = "toDateTime64(toStartOfInterval(date_time, INTERVAL 10 SECOND), 3) AS window_start"
	bidsAuctions = `SELECT * FROM default.bids AS b JOIN (
		SELECT * EXCEPT (date_time, extra), date_time AS "master.date_time", extra AS "master.extra" FROM default.auctions) AS a ON auction = id`
	bidsInTime = bidsAuctions + ` WHERE date_time BETWEEN "master.date_time" AND expires`
)

var nexmarkQueries = []workload{
	nexmarkQuery("q0", bidColumns, "SELECT * FROM default.bids"),
	nexmarkQuery("q1", bidColumns, "SELECT * REPLACE (toDecimal64('0.908', 3) * price AS price) FROM default.bids"),
	nexmarkQuery("q2", "auction, price", "SELECT * FROM default.bids WHERE auction % 123 = 0"),
	nexmarkQuery("q3", "name, city, state, id",
		`SELECT name, city, state, a.id AS id FROM default.auctions AS a JOIN default.people AS p ON seller = p.id
		WHERE category = 10 AND state IN ('OR', 'ID', 'CA')`),
	nexmarkQuery("q4", "category, average",
		`SELECT category, intDiv(sum(winning), count()) AS average
		FROM (SELECT category, max(price) AS winning FROM (`+bidsInTime+`) GROUP BY id, category) GROUP BY category`),
	nexmarkQuery("q5", windowStart+", auction, num",
		`SELECT toDateTime64(toStartOfInterval(date_time, INTERVAL 2 SECOND) - arrayJoin([0, 2, 4, 6, 8]), 3) AS window_start, auction, count() AS num
		FROM default.bids GROUP BY window_start, auction QUALIFY num = max(num) OVER (PARTITION BY window_start)`),
	nexmarkQuery("q7", windowStart+", "+bidColumns,
		"SELECT *, "+tenSeconds+" FROM default.bids ORDER BY price DESC LIMIT 1 BY window_start"),
	nexmarkQuery("q8", "id, name, "+windowStart,
		"SELECT *, "+tenSeconds+" FROM default.people WHERE (id, window_start) IN (SELECT seller, "+tenSeconds+" FROM default.auctions)"),
	nexmarkQuery("q9", "id, "+auctionColumns+", "+bidColumns,
		`SELECT * FROM (`+bidsAuctions+`) WHERE (id, -price, date_time) IN (
		SELECT id, untuple(min((-price, date_time))) FROM (`+bidsInTime+`) GROUP BY id)`),
	nexmarkQuery("q11", "bidder, bid_count, "+windowStart+", toUnixTimestamp64Milli(window_end)",
		`SELECT bidder, length(times) AS bid_count, times[1] AS window_start, times[-1] + INTERVAL 10 SECOND AS window_end
		FROM (SELECT bidder, arraySort(groupArray(date_time)) AS all_times FROM default.bids GROUP BY bidder)
		ARRAY JOIN arraySplit((t, pause) -> pause >= 10000, all_times, arrayDifference(arrayMap(toUnixTimestamp64Milli, all_times))) AS times`),
	nexmarkQuery("q13", "auction, bidder, price, "+bidTime+", value", "SELECT *, toString(auction % 10000) AS value FROM default.bids").
		after("CREATE TABLE side_input ENGINE = MergeTree ORDER BY key AS SELECT toInt64(number) AS key, " +
			"toString(number) AS value FROM numbers(10000)"),
	nexmarkQuery("q18", "auction, bidder, "+bidTime+", "+knownBid,
		"SELECT * FROM default.bids ORDER BY date_time DESC LIMIT 1 BY auction, bidder"),
	nexmarkQuery("q19", "auction, _place, price, "+knownBid,
		"SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC) AS _place FROM default.bids QUALIFY _place <= 10"),
	nexmarkQuery("q20", bidColumns+", channel, url, "+auctionColumns, bidsAuctions+" WHERE category = 10"),
}

// nexmarkQuery returns a workload that fills one table, of its own name.
func nexmarkQuery(name, columns, answer string) workload {
	return workload{
		name: path.Join(nexmarkFolder, name), topics: []topic{nexmarkEvents},
		flink: []string{"nexmark/topic.sql", "nexmark/" + name + ".sql"}, tables: []table{{name, columns, answer}},
	}
}

func (w workload) after(setup string) workload {
	w.setup = setup
	return w
}

func (w workload) inNexmark() bool { return path.Dir(w.name) == nexmarkFolder }
