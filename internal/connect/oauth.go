package connect

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"streamer/internal/retry"
	"streamer/internal/spec"
)

const (
	// tokenTimeout leaves a login the time to go on with the token that it has.
	tokenTimeout = 5 * time.Second
	// unstatedLifetime is assumed of a token that comes without one.
	unstatedLifetime = time.Minute
)

// OAuth is a client of an OAuth 2 server, which logs in with client credentials.
type OAuth struct {
	TokenURL     spec.Text `yaml:"token_url" required:"true" doc:"The server's token endpoint."`
	ClientID     string    `yaml:"client_id" required:"true" doc:"The client's id."`
	ClientSecret string    `yaml:"client_secret" required:"true" doc:"The client's secret."`
	Scopes       []string  `yaml:"scopes" doc:"The scopes to ask for."`
	TLS          *TLS      `yaml:"tls" doc:"Certificates, for an https:// address."`
}

func (o *OAuth) complete(dir string) error {
	if o == nil {
		return nil
	}
	if !slices.Contains(webSchemes, schemeOf(o.TokenURL.Value)) {
		return o.TokenURL.Errorf("token_url must be a URL such as https://login.example.com/oauth2/token")
	}
	return o.TLS.complete(dir)
}

// tokenSource keeps one token for all connections, and renews it halfway through its life.
type tokenSource struct {
	config clientcredentials.Config
	client *http.Client
	host   string

	mu                sync.Mutex // guards the rest, and is held while a token is fetched
	token             string
	renews, expiresAt time.Time
}

func (o *OAuth) source() (*tokenSource, error) {
	certificates, err := o.TLS.Load()
	endpoint, _ := url.Parse(o.TokenURL.Value) // complete has checked it
	return &tokenSource{
		config: clientcredentials.Config{ClientID: o.ClientID, ClientSecret: o.ClientSecret, TokenURL: o.TokenURL.Value, Scopes: o.Scopes},
		client: &http.Client{Timeout: tokenTimeout, Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: certificates}},
		host:   endpoint.Host,
	}, err
}

func (s *tokenSource) get(ctx context.Context) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	asked := time.Now()
	if asked.Before(s.renews) {
		return s.token, nil
	}
	fresh, err := s.config.Token(context.WithValue(ctx, oauth2.HTTPClient, s.client))
	switch {
	case err == nil && fresh.Expiry.IsZero():
		s.token, s.expiresAt = fresh.AccessToken, asked.Add(unstatedLifetime)
	case err == nil:
		s.token, s.expiresAt = fresh.AccessToken, fresh.Expiry
	default:
		// The old token bridges an outage, for as long as it is good.
		if err = s.explain(err); retry.IsPermanent(err) || time.Until(s.expiresAt) < time.Second {
			return "", err
		}
	}
	s.renews = time.Now().Add(time.Until(s.expiresAt) / 2)
	return s.token, nil
}

// explain leaves out the server's reply and the request's URL, either of which may hold a secret.
func (s *tokenSource) explain(err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := refusal.Response.StatusCode
		err = fmt.Errorf("the OAuth server at %s answered %d %s", s.host, status, http.StatusText(status))
		if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
			return err
		}
		return retry.Permanent(fmt.Errorf("%w; check token_url, client_id, client_secret and scopes", err))
	}
	request, unreached := errors.AsType[*url.Error](err)
	if !unreached {
		return fmt.Errorf("the OAuth server at %s answered with no token; if this lasts, check token_url", s.host)
	}
	if _, distrusted := errors.AsType[*tls.CertificateVerificationError](err); distrusted {
		return retry.Permanent(fmt.Errorf("the OAuth server at %s: %w; name its certificate authority in oauth's TLS settings", s.host, request.Err))
	}
	return fmt.Errorf("cannot reach the OAuth server at %s: %w", s.host, request.Err)
}

// readToken's failures may pass: the file may be in the middle of being replaced.
func readToken(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("token_file: %w", err)
	}
	token := strings.TrimSpace(string(text))
	if token == "" {
		return "", fmt.Errorf("token_file: %s is empty", path)
	}
	return token, nil
}
