package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
)

// Plain logs in with SASL PLAIN, which sends the password as it is: use TLS.
func Plain(user, password string) sasl.Mechanism {
	return plain.Mechanism{Username: user, Password: password}
}

// ScramSHA256 logs in with SASL SCRAM-SHA-256.
func ScramSHA256(user, password string) (sasl.Mechanism, error) {
	return newScram(scram.SHA256, user, password)
}

// ScramSHA512 logs in with SASL SCRAM-SHA-512.
func ScramSHA512(user, password string) (sasl.Mechanism, error) {
	return newScram(scram.SHA512, user, password)
}

func newScram(algorithm scram.Algorithm, user, password string) (sasl.Mechanism, error) {
	mechanism, err := scram.Mechanism(algorithm, user, password)
	if err != nil {
		// The library's error quotes the password.
		return nil, errors.New("the Kafka user name or password has a character that SCRAM forbids, such as a line break")
	}
	return mechanism, nil
}

// OAuthBearer logs in with SASL OAUTHBEARER. token is called for every new
// connection, also concurrently, and its failure counts as an outage.
func OAuthBearer(token func(context.Context) (string, error)) sasl.Mechanism {
	return oauthBearer(token)
}

// oauthBearer follows RFC 7628.
type oauthBearer func(context.Context) (string, error)

func (oauthBearer) Name() string { return "OAUTHBEARER" }

func (o oauthBearer) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	token, err := o(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("get an OAuth token: %w", err)
	}
	return o, []byte("n,,\x01auth=Bearer " + token + "\x01\x01"), nil
}

// Next gets nothing from a broker that accepts the token.
func (oauthBearer) Next(_ context.Context, challenge []byte) (done bool, response []byte, err error) {
	if len(challenge) > 0 {
		return false, nil, kafkago.SASLAuthenticationFailed
	}
	return true, nil, nil
}

// watchedLogin tells the request that opened a connection when its login has
// begun. Some brokers refuse a password by hanging up, which would otherwise
// pass for an outage.
type watchedLogin struct{ sasl.Mechanism }

// loginKey finds the request's *atomic.Bool in its context.
type loginKey struct{}

func watched(mechanism sasl.Mechanism) sasl.Mechanism {
	if mechanism == nil {
		return nil
	}
	return watchedLogin{mechanism}
}

func (w watchedLogin) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	session, first, err := w.Mechanism.Start(ctx)
	if begun, ok := ctx.Value(loginKey{}).(*atomic.Bool); ok {
		begun.Store(err == nil)
	}
	return session, first, err
}
