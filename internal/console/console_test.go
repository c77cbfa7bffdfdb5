package console

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
)

func TestAPI(t *testing.T) {
	t.Parallel()
	r := startShop(t)
	withRows := []string{
		"/api/steps", "/api/causes", "/api/letters", "/api/lineage?step=large&column=id&value=2", "/api/lineage?step=small",
		"/api/lineage?at=" + r.orders.Name + ":0:3",
	}

	t.Run("figures", func(t *testing.T) {
		live := decoded[liveReply](t, r, "/api/live")
		// History is sampled once a second, so its last moment may lie before the commit.
		for tries := 0; tries < 100 && live.History[len(live.History)-1].Lag["SQ_orders"] != 0; tries++ {
			time.Sleep(100 * time.Millisecond)
			live = decoded[liveReply](t, r, "/api/live")
		}
		routes := live.Counts["RTR_size"]
		if routes[flow.Routed("<b>large</b>")] != 2 || routes[flow.Routed("default")] != 2 {
			t.Errorf("the router has counted %v", routes)
		}
		if live.State["AGG_small"] == 0 || live.State["EXP_sign"] != 0 || live.Shards[0].Owner == "" {
			t.Errorf("state is %v, and shards are %v", live.State, live.Shards)
		}
		last := live.History[len(live.History)-1]
		if lag, known := last.Lag["SQ_orders"]; !known || lag != 0 || last.Age["SQ_orders"] <= 0 {
			t.Errorf("the last moment is %+v", last)
		}
	})

	t.Run("no secret is shown", func(t *testing.T) {
		var all string
		for _, path := range append(withRows, "/api/live", "/api/graph", "/api/lineage?at="+url.QueryEscape(salt)+":0:0") {
			_, body := r.get(path)
			if all += body; strings.Contains(strings.ToLower(body), secretStart) {
				t.Errorf("%s shows a secret: %s", path, body)
			}
		}
		for _, mark := range []string{"[hidden ${API_KEY}]", "[hidden ${SALT}]…", "[hidden ${UNSET}]", "it's [hidden]",
			"UPPER('${API_KEY}') || $$seasoning || '${UNSET}'", "https://jaeger.invalid/trace/"} {
			if !strings.Contains(all, mark) {
				t.Errorf("no reply has %q:\n%s", mark, all)
			}
		}
	})

	t.Run("a row is found by typed values, which stay out of the SQL", func(t *testing.T) {
		for query, want := range map[string]int{
			"column=note&value=" + url.QueryEscape("it's "+password):            http.StatusOK,
			"column=note&value=" + url.QueryEscape(`\' OR 1 = 1 OR note = '`):   http.StatusNotFound,
			"column=" + url.QueryEscape("id` > 0 OR `note") + "&value=whatever": http.StatusBadRequest,
			"column=due&value=2026-01-31T11:00:00%2B01:00&column=id&value=2":    http.StatusOK,
			"column=due&value=2026-01-31T11:00:00Z":                             http.StatusNotFound,
			"column=id&value=two":                                               http.StatusBadRequest,
			"column=id":                                                         http.StatusBadRequest,
		} {
			if status, body := r.get("/api/lineage?step=large&" + query); status != want {
				t.Errorf("%s: got %d %s, want %d", query, status, body, want)
			}
		}
	})

	t.Run("access", func(t *testing.T) {
		const ok, unauthorized, forbidden = http.StatusOK, http.StatusUnauthorized, http.StatusForbidden
		for _, c := range []struct {
			loopback     bool
			token        string
			headers      []string
			counts, rows int
		}{
			{true, "", []string{"Host", "LOCALHOST:1"}, ok, ok},
			{true, "", []string{"Host", "[::1]:1"}, ok, ok},
			{true, "", []string{"Host", "localhost.rebound.invalid:1"}, forbidden, forbidden},
			{true, "", []string{"Sec-Fetch-Site", "same-site"}, forbidden, forbidden},
			{true, token, nil, ok, unauthorized},
			{false, "", nil, ok, forbidden},
			{false, "", []string{"Authorization", "Bearer "}, ok, forbidden},
			{false, token, []string{"Authorization", "Bearer " + token[1:]}, unauthorized, unauthorized},
			{false, token, []string{"Host", "etl.invalid"}, unauthorized, unauthorized},
			{false, token, []string{"Host", "etl.invalid", "Authorization", "Bearer " + token}, ok, ok},
		} {
			r.console.options.Loopback, r.console.options.Token = c.loopback, c.token
			for want, paths := range map[*int][]string{&c.counts: {"/api/live", "/api/graph"}, &c.rows: withRows} {
				for _, path := range paths {
					if status, body := r.get(path, c.headers...); status != *want || c.rows != ok && strings.Contains(body, "onerror") {
						t.Errorf("%+v: %s gave %d %s", c, path, status, body)
					}
				}
			}
		}
	})
}

func TestTheCauseOfAWaitNeedsTheToken(t *testing.T) {
	v := &view{secrets: newSecrets(map[string]string{password: ""})}
	const cause = "clickhouse: cannot parse 'Ada', as user with " + password + " at http://me:other@host/"
	for access, want := range map[access]string{counts: "clickhouse",
		everything: "clickhouse: cannot parse 'Ada', as user with [hidden] at http://me:[hidden]@host/"} {
		if got := (request{view: v, access: access}).cause(cause); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRatesAndHistory(t *testing.T) {
	var w watch
	start := time.Now()
	add := func(second int, rows int64, failure error) float64 {
		status := deployment.Status{Counts: flow.Counts{"SQ": {flow.In: rows}}}
		w.add(reading{at: start.Add(time.Duration(second) * time.Second), Status: status}, failure, leastRateSpan)
		return w.latest.rates["SQ"][flow.In]
	}
	for second := range 7200 {
		// A commit every other second.
		if rate := add(second, int64(second/2*200), nil); second >= 10 && rate != 100 {
			t.Fatalf("the rate at second %d is %v", second, rate)
		}
	}
	if _, history, _ := w.look(0); len(history) != 3600 || len(w.earlier) > 21 {
		t.Errorf("%d moments and %d readings are kept", len(history), len(w.earlier))
	}
	add(7200, 0, errors.New("down"))
	if latest, history, failure := w.look(w.history[len(w.history)-2].At); failure == nil || len(history) != 1 || latest.Counts["SQ"][flow.In] == 0 {
		t.Errorf("after a failure: %v, %v, %v", latest, history, failure)
	}
	if rate := add(7201, 5, nil); rate != 0 {
		t.Errorf("the rate is %v after the counts have started again", rate)
	}
}
