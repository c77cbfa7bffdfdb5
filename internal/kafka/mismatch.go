package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"streamer/internal/retry"
)

// A broker that wants TLS or a login only hangs up on a client without them, just as one that is going down does.
// What tells them apart is that it answers when it is asked in the right way. No question here holds a secret.

const probeTimeout = 2 * time.Second

// mismatch says which setting does not fit a broker that has failed a request, or nil if it cannot tell.
func (c Config) mismatch(ctx context.Context, broker string, sent bool) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var fix string
	switch {
	case sent && c.SASL == nil:
		if offered, _ := c.mechanisms(ctx, broker); len(offered) > 0 {
			fix = "wants a login by " + strings.Join(offered, " or ") + "; add sasl: {mechanism: …, user: …, password: …} to"
		}
	case sent:
	case c.TLS == nil:
		if speaksTLS(ctx, broker) {
			fix = "wants TLS; add tls: {}, or tls: {ca: FILE} for an authority of your own, to"
		}
	default:
		if _, answered := (Config{}).mechanisms(ctx, broker); answered {
			fix = "does not use TLS on this port; name its TLS port, or remove tls from"
		}
	}
	if fix == "" {
		return nil
	}
	return retry.Permanent(fmt.Errorf("the Kafka broker %s %s connections.kafka", broker, fix))
}

// mechanisms offers a broker a login that none has. One that wants a login then lists those that it takes.
func (c Config) mechanisms(ctx context.Context, broker string) (offered []string, answered bool) {
	conn, err := c.dial(ctx, "tcp", broker)
	if err != nil {
		return nil, false
	}
	defer conn.Close()
	reply, err := handshake(loginWire(ctx, conn), "NONE")
	if errors.Is(err, kafkago.UnsupportedSASLMechanism) {
		return reply.Mechanisms, true
	}
	return nil, errors.As(err, new(kafkago.Error))
}

func speaksTLS(ctx context.Context, broker string) bool {
	conn, err := new(tls.Dialer).DialContext(ctx, "tcp", broker)
	if err == nil {
		conn.Close()
	}
	return err == nil || refusedByTLS(err)
}

// refusedByTLS reports whether both sides speak TLS, and one does not accept the other.
func refusedByTLS(err error) bool {
	op, _ := errors.AsType[*net.OpError](err)
	alert := op != nil && op.Op == "remote error" // how crypto/tls reports the peer's refusal
	return alert || errors.As(err, new(*tls.CertificateVerificationError))
}
