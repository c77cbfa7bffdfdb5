package main

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// The services, and the kinds of request that a trap can wait for.
const (
	toKafka, toClickHouse, toRedis, toPostgres = "Kafka", "ClickHouse", "Redis", "PostgreSQL"
	// A process that loses only the way to its group is replaced, and goes on working beside its heir.
	toGroup = "the group"

	anInsert, aWrite, aCommit, aTrim = "an insert", "a write to Kafka", "a commit", "a trim"
	aDelivery                        = "a commit to PostgreSQL"
)

var errCut = errors.New("the connection was cut")

// A network is the proxies between one streamer process and the services.
type network struct {
	ctx context.Context
	// without is the safeguard that the proxies strip, if any.
	without string

	mu         sync.Mutex // guards the rest
	conditions map[string]condition
	traps      []*trap
}

// A condition is how the way to one service behaves until it is healed.
type condition struct {
	cut   bool
	delay time.Duration
	// stalled, if set, holds every message until it is closed. The message then goes on, although its sender may be gone.
	stalled chan struct{}
}

// A trap catches the next request of its kind. before runs before the service has it, and after, once the service has replied.
type trap struct {
	before, after func()
	loseReply     bool

	kind   string
	sprung chan struct{}
}

func (n *network) set(service string, c condition) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.conditions[service] = c
}

// travel takes one message across, in either direction.
func (n *network) travel(service string) error {
	n.mu.Lock()
	c := n.conditions[service]
	n.mu.Unlock()
	switch {
	case c.cut:
		return errCut
	case c.stalled != nil:
		<-c.stalled
	case c.delay > 0:
		sleep(n.ctx, c.delay)
	}
	return nil
}

// roundTrip takes a request across, has the service answer it, and takes the reply back.
func (n *network) roundTrip(service, kind string, ask func() error) error {
	if err := n.travel(service); err != nil {
		return err
	}
	t := n.takeTrap(func(t *trap) bool { return t.kind == kind })
	if t != nil {
		defer close(t.sprung)
		if t.before != nil {
			t.before()
		}
	}
	if err := ask(); err != nil {
		return err
	}
	if t != nil && t.after != nil {
		t.after()
	}
	if t != nil && t.loseReply {
		return errCut
	}
	return n.travel(service)
}

func (n *network) takeTrap(wanted func(*trap) bool) *trap {
	n.mu.Lock()
	defer n.mu.Unlock()
	i := slices.IndexFunc(n.traps, wanted)
	if i < 0 {
		return nil
	}
	t := n.traps[i]
	n.traps = slices.Delete(n.traps, i, i+1)
	return t
}

// ambush sets a trap, and reports whether a request came in time.
func (n *network) ambush(kind string, t trap) bool {
	const limit = 10 * time.Second
	t.kind, t.sprung = kind, make(chan struct{})
	n.mu.Lock()
	n.traps = append(n.traps, &t)
	n.mu.Unlock()
	select {
	case <-t.sprung:
	case <-time.After(limit):
		if n.takeTrap(func(set *trap) bool { return set == &t }) != nil {
			return false
		}
		<-t.sprung
	}
	return true
}

// relay joins each connection that the listener gets to one with the service.
func (n *network) relay(listener net.Listener, address string, join func(client, service net.Conn)) {
	context.AfterFunc(n.ctx, func() { listener.Close() })
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			if service, err := net.Dial("tcp", address); err == nil {
				defer service.Close()
				join(client, service)
			}
		}()
	}
}

// proxyBytes is for a service of which only the commits need to be known.
func (n *network) proxyBytes(name, address string) (string, error) {
	listener, err := listen()
	if err != nil {
		return "", err
	}
	pump := func(to, from net.Conn, pass func(message []byte) error) {
		defer to.Close()
		for buffer := make([]byte, 16<<10); ; {
			size, err := from.Read(buffer)
			if err != nil || pass(buffer[:size]) != nil {
				return
			}
		}
	}
	go n.relay(listener, address, func(client, service net.Conn) {
		// A commit's reply is caught, and not passed on, until a trap has had its turn.
		var committing atomic.Bool
		replies := make(chan []byte, 1)
		go pump(service, client, func(message []byte) error {
			if !bytes.Equal(message, postgresCommit) {
				return n.send(name, service, message)
			}
			var reply []byte
			err := n.roundTrip(name, aDelivery, func() error {
				committing.Store(true)
				_, err := service.Write(message)
				if reply = <-replies; reply == nil {
					return errCut
				}
				return err
			})
			if err == nil {
				_, err = client.Write(reply)
			}
			return err
		})
		defer close(replies)
		pump(client, service, func(message []byte) error {
			if committing.Swap(false) {
				replies <- bytes.Clone(message)
				return nil
			}
			return n.send(name, client, message)
		})
	})
	return listener.Addr().String(), nil
}

func (n *network) send(service string, to net.Conn, message []byte) error {
	if err := n.travel(service); err != nil {
		return err
	}
	_, err := to.Write(message)
	return err
}
