package console

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"streamer/internal/engine"
	"streamer/internal/lineage"
	"streamer/test/enginetest"
	"streamer/test/testenv/services"
)

func TestMain(m *testing.M) { services.Main(m) }

const (
	markup   = `<img src=x onerror="window.hit=1"></svg><script>window.hit=1</script>`
	apiKey   = `Zq~"ke&y\7781`
	salt     = "Zq~-pinch-of-salt"
	password = "Zq~/p@ss"
	// secretStart is what all three start with, however they are spelt or cut.
	secretStart = "zq~"
	token       = "0123456789abcdef"
)

const shop = `
params: {seasoning: "${SALT}", least: 10}
connections:
  erp: postgres://loader:${ERP_PASSWORD}@erp.invalid/unused
steps:
  - name: SQ_orders
    source: {topic: "${NAME}-orders", ports: {id: bigint, note: string, total: integer}}
  - name: EXP_sign
    description: '` + markup + ` ${API_KEY}'
    expression:
      ports:
        signed: UPPER('${API_KEY}') || $$seasoning || '${UNSET:-Zq~-default}'
        long: RPAD('', 192, '.') || $$seasoning
        due: TO_DATE('2026-01-31 10:00:00', 'YYYY-MM-DD HH24:MI:SS')
        checked: IIF(total >= 0, total, ERROR(note || $$seasoning))
  - name: RTR_size
    router:
      "<b>large</b>": total >= $$least
  - name: large
    from: RTR_size.<b>large</b>
    target: {table: large, key: [id]}
  - name: EXP_small
    from: RTR_size.default
    expression: {ports: {share: 100 / total}}
  - name: AGG_small
    aggregator: {ports: {orders: COUNT(*)}}
  - name: small
    target: {table: small}
  - name: rejects
    from: RTR_size.errors
    target: {table: rejects}
`

// running is the shop's feed, with a console.
type running struct {
	*enginetest.Feed
	orders  *enginetest.Topic
	console *Console
	mux     *http.ServeMux
}

// startShop returns once the console has seen all records committed.
func startShop(t *testing.T) *running {
	f := enginetest.New(t, shop)
	f.Env["API_KEY"], f.Env["SALT"], f.Env["ERP_PASSWORD"] = apiKey, salt, url.QueryEscape(password)
	r := &running{Feed: f, orders: f.Topic("orders", 1), mux: http.NewServeMux()}
	order := func(id int64, note string, total int) string {
		text, err := json.Marshal(map[string]any{"id": id, "note": note, "total": total})
		f.Must(err)
		return string(text)
	}
	r.orders.Send(order(9007199254740993, markup, 50), order(2, "it's "+password, 20),
		order(3, "", 5), order(4, markup, -1), order(9007199254740995, password, 0), markup)

	topology, connected := f.Open()
	r.console = New(topology, connected, Options{Loopback: true, SendTrace: func([]lineage.Span) (string, error) {
		return "https://viewer:Zq~@jaeger.invalid/trace/", nil
	}})
	r.console.Handle(r.mux)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := engine.Run(ctx, topology, connected, engine.Options{Progress: r.console.Report})
		ended <- err
	}()
	t.Cleanup(func() { stop(); r.console.Close(); f.Must(<-ended) })
	f.AwaitRows("large", "SELECT count() FROM large", "2")
	f.Await("the console to count the records", func() bool {
		var live liveReply
		_, body := r.get("/api/live")
		return json.Unmarshal([]byte(body), &live) == nil && live.Counts["small"]["written"] > 0 && live.Counts.Total("dead_letters") == 3
	})
	return r
}

// get takes headers as names and values in turn.
func (r *running) get(path string, headers ...string) (status int, body string) {
	request, reply := httptest.NewRequest(http.MethodGet, "http://127.0.0.1:9090"+path, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			request.Host = headers[i+1]
		}
	}
	r.mux.ServeHTTP(reply, request)
	text, _ := io.ReadAll(reply.Body)
	return reply.Code, string(text)
}

func decoded[T any](t *testing.T, r *running, path string) (reply T) {
	t.Helper()
	if status, body := r.get(path); status != http.StatusOK || json.Unmarshal([]byte(body), &reply) != nil {
		t.Fatalf("%s: %d %s", path, status, body)
	}
	return reply
}
