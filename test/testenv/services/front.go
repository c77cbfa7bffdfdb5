package services

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"time"

	"streamer/internal/embedded"
)

// frontedClickHouse is ClickHouse behind a proxy that sends it only whole requests, and reads each reply.
// The library aborts if a client has hung up when it writes an error, as a stopped process may, and all tests share it.
type frontedClickHouse struct {
	*httptest.Server
	engine *embedded.ClickHouse
}

func startFronted(opts embedded.Options) (*frontedClickHouse, error) {
	engine, err := embedded.StartClickHouse(context.Background(), opts)
	if err != nil {
		return nil, err
	}
	target, err := url.Parse(engine.URL)
	if err != nil {
		return nil, errors.Join(err, engine.Close())
	}
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out = r.Out.WithContext(context.WithoutCancel(r.Out.Context()))
			r.Out.URL.Scheme, r.Out.URL.Host = target.Scheme, target.Host
		},
		ModifyResponse: func(reply *http.Response) error {
			reply.Body = drained{reply.Body}
			return nil
		},
		Transport:    &http.Transport{MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Second, DisableCompression: true},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ErrorLog:     log.New(io.Discard, "", 0),
	}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		proxy.ServeHTTP(w, r)
	}))
	return &frontedClickHouse{front, engine}, nil
}

// Close ends the engine first, as the proxy waits for its replies.
func (c *frontedClickHouse) Close() error {
	defer c.Server.Close()
	return c.engine.Close()
}

// drained is a reply that is read to its end, whether or not its client still listens.
type drained struct{ io.ReadCloser }

func (d drained) Close() error {
	const endless = 16 << 20
	_, err := io.Copy(io.Discard, io.LimitReader(d.ReadCloser, endless))
	return errors.Join(err, d.ReadCloser.Close())
}
