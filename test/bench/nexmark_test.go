package main

import (
	"math"
	"strconv"
	"testing"

	"streamer/test/testenv/services"
)

func TestNexmarkEventsFollowTheSpecification(t *testing.T) {
	t.Chdir("../..")
	url := services.ClickHouse(t)
	s := &stack{ClickHouse: databaseAt(url)}
	if err := s.define(t.Context(), "nexmark.sql", map[string]string{"EVENTS": "100000"}); err != nil {
		t.Fatal(err)
	}
	for query, want := range map[string]float64{
		"uniqExact(id) FROM people":   2000,
		"uniqExact(id) FROM auctions": 6000,
		"count() FROM bids":           92000,
		"dateDiff('millisecond', min(date_time), max(date_time)) FROM nexmark":                                            10000,
		"avg(8 + length(concat(name, email_address, credit_card, city, state, extra))) FROM nexmark WHERE event_type = 0": 200,
		"avg(48 + length(concat(item_name, description, extra))) FROM auctions":                                           500,
		"avg(32 + length(extra)) FROM bids":                                                                               100,
		"avg(auction % 100 = 0) FROM bids":                                                                                0.505,
		"avg(bidder % 100 = 1) FROM bids":                                                                                 0.7525,
		"avg(seller % 100 = 0) FROM auctions":                                                                             0.7525,
		"avg(log10(price)) FROM bids":                                                                                     5,
		"avg(dateDiff('millisecond', date_time, expires)) FROM auctions":                                                  167,
		"uniqExact(channel, url) FROM bids":                                                                               9904,
	} {
		got, err := strconv.ParseFloat(services.Query(t, url, "SELECT "+query), 64)
		if err != nil || math.Abs(got/want-1) > 0.02 {
			t.Errorf("%s gave %v, %v; want about %v", query, got, err, want)
		}
	}
}
