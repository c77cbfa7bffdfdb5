package main

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/rogpeppe/go-internal/testscript"

	"streamer/test/testenv/collector"
)

// Scripts also get these commands:
//
//	collector          points STREAMER_OTLP at a collector
//	spans PLACE N      waits for N spans in the traces that a search for TOPIC:PARTITION:OFFSET finds, and prints them
//	address VAR FILE   waits for a log with the address of --listen, and sets VAR
//	get URL PATTERN    waits until a page matches, and prints its status and body
var tracingCommands = map[string]func(*testscript.TestScript, bool, []string){
	"collector": useCollector, "spans": printSpans, "address": readAddress, "get": getPage,
}

var collectors sync.Map // by script

func useCollector(ts *testscript.TestScript, _ bool, _ []string) {
	c := collector.Start(testOf(ts))
	collectors.Store(ts, c)
	ts.Setenv("STREAMER_OTLP", c.URL)
}

func printSpans(ts *testscript.TestScript, _ bool, args []string) {
	c, _ := collectors.Load(ts)
	place := strings.Split(args[0], ":")
	count, err := strconv.Atoi(args[1])
	ts.Check(err)
	var spans []collector.Span
	await(ts, "spans of "+args[0], func() bool {
		spans = c.(*collector.Collector).Find(ts.Getenv("NAME"),
			map[string]string{"streamer.topic": place[0], "streamer.partition": place[1], "streamer.offset": place[2]})
		return len(spans) >= count
	})
	names := map[string]string{"": "none"}
	for _, span := range spans {
		names[span.ID] = span.Name
	}
	for _, span := range spans {
		fmt.Fprintf(ts.Stdout(), "%s; parent %s; %d links;", span.Name, names[span.ParentID], len(span.Links))
		for _, tag := range slices.Sorted(maps.Keys(span.Tags)) {
			fmt.Fprintf(ts.Stdout(), " %s=%s", strings.TrimPrefix(tag, "streamer."), span.Tags[tag])
		}
		fmt.Fprintln(ts.Stdout())
	}
	ts.Setenv("TRACE", spans[0].TraceID)
}

func readAddress(ts *testscript.TestScript, _ bool, args []string) {
	await(ts, "an address in "+args[1], func() bool {
		text, _ := os.ReadFile(ts.MkAbs(args[1]))
		found := regexp.MustCompile(`url=(\S+)\n`).FindSubmatch(text)
		if found != nil {
			ts.Setenv(args[0], string(found[1]))
		}
		return found != nil
	})
}

func getPage(ts *testscript.TestScript, _ bool, args []string) {
	var page string
	await(ts, args[1], func() bool {
		reply, err := http.Get(args[0])
		ts.Check(err)
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		ts.Check(err)
		page = reply.Status + "\n" + string(body)
		return regexp.MustCompile("(?m)" + args[1]).MatchString(page)
	})
	fmt.Fprint(ts.Stdout(), page)
}
