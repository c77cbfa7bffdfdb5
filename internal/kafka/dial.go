package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strconv"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/saslauthenticate"
	"github.com/segmentio/kafka-go/protocol/saslhandshake"
	"github.com/segmentio/kafka-go/sasl"
)

// A broker may limit how long a login lasts, and then hangs up on the first request that comes later. If that is
// the end of a transaction, its outcome is unknown, and a shard must restore. The Transport's own login ignores
// the limit, so this one takes its place, and a connection is given up in good time.

// shortestUse keeps a login that is about to run out from being repeated without pause.
const shortestUse = 250 * time.Millisecond

var errSessionOver = errors.New("the login is about to run out")

// session is a connection whose login runs out.
type session struct {
	net.Conn
	retires time.Time
}

// sessionAddr carries the time to the exchange, from which the Transport hides all else of the connection.
type sessionAddr struct {
	net.Addr
	retires time.Time
}

func (s session) LocalAddr() net.Addr { return sessionAddr{s.Conn.LocalAddr(), s.retires} }

func retired(conn net.Conn) bool {
	addr, limited := conn.LocalAddr().(sessionAddr)
	return limited && time.Now().After(addr.retires)
}

// dial returns a connection that is secured and logged in.
func (c Config) dial(ctx context.Context, network, broker string) (conn net.Conn, err error) {
	if c.TLS != nil {
		conn, err = (&tls.Dialer{Config: c.TLS}).DialContext(ctx, network, broker)
	} else {
		conn, err = new(net.Dialer).DialContext(ctx, network, broker)
	}
	if err != nil || c.SASL == nil {
		return conn, err
	}
	lifetime, err := logIn(ctx, conn, broker, c.SASL)
	switch {
	case err != nil:
		conn.Close()
		return nil, err
	case lifetime == 0:
		return conn, nil
	}
	return session{conn, time.Now().Add(max(lifetime*3/4, shortestUse))}, nil
}

// logIn returns how long the login lasts, or 0 if it has no end.
func logIn(ctx context.Context, conn net.Conn, broker string, mechanism sasl.Mechanism) (time.Duration, error) {
	host, port, _ := net.SplitHostPort(broker) // it has been dialled
	number, _ := strconv.Atoi(port)
	ctx = sasl.WithMetadata(ctx, &sasl.Metadata{Host: host, Port: number})
	steps, message, err := mechanism.Start(ctx)
	if err != nil {
		return 0, loginError{err}
	}
	wire := loginWire(ctx, conn)
	if _, err := handshake(wire, mechanism.Name()); err != nil {
		return 0, err
	}
	for {
		reply, err := wire.RoundTrip(&saslauthenticate.Request{AuthBytes: message})
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return 0, kafkago.SASLAuthenticationFailed // some brokers refuse a password by hanging up
		} else if err != nil {
			return 0, err
		}
		answer := reply.(*saslauthenticate.Response)
		if answer.ErrorCode != 0 {
			return 0, kafkago.Error(answer.ErrorCode)
		}
		var done bool
		if done, message, err = steps.Next(ctx, answer.AuthBytes); done || err != nil {
			return time.Duration(answer.SessionLifetimeMs) * time.Millisecond, err
		}
	}
}

// loginWire is for the requests that come before the Transport takes a connection over, and sets its own deadline.
func loginWire(ctx context.Context, conn net.Conn) *protocol.Conn {
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline)
	wire := protocol.NewConn(conn, clientID)
	wire.SetVersions(map[protocol.ApiKey]int16{protocol.SaslHandshake: 1, protocol.SaslAuthenticate: 1})
	return wire
}

func handshake(wire *protocol.Conn, mechanism string) (*saslhandshake.Response, error) {
	message, err := wire.RoundTrip(&saslhandshake.Request{Mechanism: mechanism})
	if err != nil {
		return nil, err
	}
	reply := message.(*saslhandshake.Response)
	if reply.ErrorCode != 0 {
		return reply, kafkago.Error(reply.ErrorCode)
	}
	return reply, nil
}

// loginError is a failure to get what a login needs, such as a token. The broker has no part in it.
type loginError struct{ error }

func (e loginError) Unwrap() error { return e.error }
