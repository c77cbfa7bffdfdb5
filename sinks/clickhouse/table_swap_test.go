package clickhouse

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"streamer/internal/clickhouse"
	"streamer/test/testenv/services"
)

// swapStage is a live table "t" that holds 1, and the table of load 7 that holds 2.
type swapStage struct {
	*testing.T
	url, uuid string
	direct    *clickhouse.Client
	load      *loading
}

func newSwapStage(t *testing.T) *swapStage {
	s := &swapStage{T: t, url: services.ClickHouse(t), load: &loading{live: clickhouse.Name{Table: "t"}, id: 7}}
	s.direct = s.open(s.url)
	s.fill("t", "1")
	s.uuid = s.fill("t__loading_7", "2")
	return s
}

func (s *swapStage) fill(table, value string) (uuid string) {
	services.Query(s, s.url, "CREATE TABLE "+table+" ENGINE MergeTree ORDER BY () AS SELECT "+value+" AS n")
	return services.Query(s, s.url, "SELECT uuid FROM system.tables WHERE database = currentDatabase() AND name = '"+table+"'")
}

func (s *swapStage) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *swapStage) open(address string) *clickhouse.Client {
	c, err := clickhouse.Open(address, nil)
	s.must(err)
	s.Cleanup(func() { c.Close() })
	return c
}

// through returns a client whose statements are shown to pass first, and fail unless it returns true.
func (s *swapStage) through(pass func(statement string) bool) *clickhouse.Client {
	direct, err := url.Parse(s.url)
	s.must(err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: direct.Host})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a cut request fails at the server
		if r.Body = io.NopCloser(bytes.NewReader(body)); pass(string(body)) {
			proxy.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusGatewayTimeout)
		}
	}))
	s.Cleanup(server.Close)
	return s.open(server.URL + direct.Path)
}

func (s *swapStage) expect(rows, tables string) {
	s.Helper()
	if got := services.Query(s, s.url, "SELECT n FROM t") + " " + services.Query(s, s.url, "SHOW TABLES"); got != rows+" "+tables {
		s.Errorf("got %q, want %s in the tables %q", got, rows, tables)
	}
}

func TestLateExchangeNeverSwapsBack(t *testing.T) {
	t.Parallel()
	// An earlier attempt's EXCHANGE arrives before each statement of the next in turn.
	for at, reached := 0, true; reached; at++ {
		s := newSwapStage(t)
		var late string
		if s.load.Swap(t.Context(), s.through(func(statement string) bool {
			late = statement
			return !strings.HasPrefix(statement, "EXCHANGE")
		}), s.uuid) == nil {
			t.Fatal("the first attempt got through")
		}
		sent := 0
		s.must(s.load.Swap(t.Context(), s.through(func(string) bool {
			if sent++; sent == at+1 {
				_ = s.direct.Exec(t.Context(), late) // it may find no table
			}
			return true
		}), s.uuid))
		reached = sent > at
		s.expect("2", "t")
	}
}

func TestRepeatedExchangeIsMended(t *testing.T) {
	s := newSwapStage(t)
	repeated := false
	s.must(s.load.Swap(t.Context(), s.through(func(statement string) bool {
		if strings.HasPrefix(statement, "EXCHANGE") && !repeated {
			repeated = s.direct.Exec(t.Context(), statement) == nil
		}
		return true
	}), s.uuid))
	s.must(s.load.Swap(t.Context(), s.direct, s.uuid))
	s.expect("2", "t")
}

func TestFrozenLoadLeavesLaterOnesAlone(t *testing.T) {
	s := newSwapStage(t)
	later := &loading{live: s.load.live, id: 8}
	s.must(later.Swap(t.Context(), s.direct, s.fill("t__loading_8", "3")))
	s.fill("t__loading_70", "4")
	if s.load.Swap(t.Context(), s.direct, s.uuid) == nil {
		t.Error("an outdated load passed for published")
	}
	s.must(s.load.Discard(t.Context(), s.direct))
	s.expect("3", "t\nt__loading_70")
}
