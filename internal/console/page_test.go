package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// TestPage uses the page by keyboard alone.
func TestPage(t *testing.T) {
	t.Parallel()
	browser := startChromium(t)
	r := startShop(t)
	r.console.options.Token = token
	var gone atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if gone.Load() {
			panic(http.ErrAbortHandler)
		}
		r.mux.ServeHTTP(w, request)
	}))
	defer server.Close()
	browser.call("Page.navigate", params{"url": server.URL})

	// Counts need no token.
	browser.Shows("#state", "running")
	browser.Shows(`.link[data-from="0"][data-to="1"] .count`, "5")
	browser.Shows(`.link.dead[data-from="0"] .count`, "1")
	browser.Shows(`.link[data-to="3"]`, "<b>large</b>2")
	browser.Shows(`.link.red[data-to="7"]`, "errors0")
	browser.Shows("#shards", "Owner")
	browser.Press("#widen", "Tab", "ArrowDown", "Enter")
	browser.Shows("#step", "EXP_sign")
	browser.Shows("#step", TokenVariable)
	browser.Press("#token", "not-the-token", "Enter")
	browser.Shows("#login", "That is not the token")
	browser.Press("#token", token, "Enter")

	browser.Shows("#step .description", markup)
	browser.Shows("#step .settings", "IIF(total >= 0, total, ERROR(note || $$seasoning))")
	browser.Shows("#step table", "checked")

	browser.Press("#step-tab", "ArrowRight")
	browser.Shows("summary", markup)
	browser.Press(`[data-cause^="SQ_orders"] summary`, "Enter")
	browser.Shows("article pre", markup)
	browser.Press(`[data-cause^="EXP_small"] summary`, "Enter")
	browser.Shows("article .values", "9007199254740995")
	browser.Press(`[data-cause^="EXP_sign"] summary`, "Enter")
	browser.Press(`[data-cause^="EXP_sign"] button`, "Enter")
	browser.Shows("#trace li.failed", markup)

	browser.Press("#conditions input", "9007199254740993", "Enter")
	browser.Shows("#trace", "written to large")
	browser.Shows("#trace .values", `<img src=x onerror=\"window.hit=1\">`)
	browser.Await(`document.querySelector("#trace a").href`, "https://jaeger.invalid/trace/")

	r.orders.Send(`{"id": 7, "total": 70}`)
	browser.Shows(`.link[data-to="3"] .count`, "3")

	browser.call("Emulation.setDeviceMetricsOverride", params{"width": 360, "height": 640, "deviceScaleFactor": 1, "mobile": false})
	browser.Await("innerWidth === 360 && document.documentElement.scrollWidth <= 360", "true")

	gone.Store(true)
	browser.Shows("#notices", "The process has stopped")
	browser.Shows(`.link[data-to="3"] .count`, "3")
	gone.Store(false)
	browser.Shows("#state", "running")

	if got := browser.Eval(`[window.hit, document.querySelectorAll("main :is(img, script, b b)").length].join()`); got != ",0" {
		t.Errorf("text was read as HTML: %s", got)
	}
	for _, address := range browser.Requests {
		if !strings.HasPrefix(address, server.URL+"/") {
			t.Errorf("the page asked for %s", address)
		}
	}
	if len(browser.Requests) == 0 || len(browser.Faults) > 0 {
		t.Errorf("after %d requests, the faults are %v", len(browser.Requests), browser.Faults)
	}

	// Were text ever read as HTML, the policy would stop it.
	browser.Eval(`document.body.append(Object.assign(document.createElement("script"), { text: "window.hit = 1" }))`)
	if browser.Eval("String(window.hit)") != "undefined" {
		t.Error("an inline script has run")
	}
}
