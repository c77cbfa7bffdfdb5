package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
)

const tokenSetting = "insert_deduplication_token"

// blindToBlocks makes every search for a block find nothing.
var blindToBlocks = strings.NewReplacer("WHERE _block ", "WHERE 0 AND _block ")

// proxyClickHouse takes in each request whole, so that it can still deliver one whose sender has gone.
func (n *network) proxyClickHouse(server string) (string, error) {
	listener, err := listen()
	if err != nil {
		return "", err
	}
	upstream := &http.Transport{DisableCompression: true}
	proxy := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := n.forward(upstream, server, w, r); err != nil {
			panic(http.ErrAbortHandler) // which drops the connection
		}
	})}
	context.AfterFunc(n.ctx, func() { proxy.Close() })
	go func() { _ = proxy.Serve(listener) }()
	return "http://" + listener.Addr().String(), nil
}

func (n *network) forward(upstream http.RoundTripper, server string, w http.ResponseWriter, r *http.Request) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	query, kind := r.URL.Query(), ""
	if query.Has(tokenSetting) {
		kind = anInsert
	}
	if n.without == tokens {
		body = stripTokens(query, body)
	}
	request, err := http.NewRequestWithContext(n.ctx, r.Method, server+r.URL.Path+"?"+query.Encode(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = r.Header
	var reply *http.Response
	err = n.roundTrip(toClickHouse, kind, func() (err error) {
		if reply, err = upstream.RoundTrip(request); err != nil {
			return err
		}
		defer reply.Body.Close()
		body, err = io.ReadAll(reply.Body)
		return err
	})
	if err != nil {
		return err
	}
	maps.Copy(w.Header(), reply.Header)
	w.WriteHeader(reply.StatusCode)
	_, err = w.Write(body)
	return err
}

func stripTokens(query url.Values, body []byte) []byte {
	if query.Has(tokenSetting) {
		query.Set(tokenSetting, rand.Text())
	}
	if query.Has("query") {
		query.Set("query", blindToBlocks.Replace(query.Get("query")))
		return body
	}
	return []byte(blindToBlocks.Replace(string(body)))
}
