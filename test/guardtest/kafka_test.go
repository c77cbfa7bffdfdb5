package guardtest

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"streamer/test/enginetest"

	"github.com/twmb/franz-go/pkg/kadm"
)

// secureDir is the folder of a running compose/secure.sh.
var secureDir = os.Getenv("STREAMER_TEST_SECURE")

// loginLifetime is that broker's connections.max.reauth.ms.
const loginLifetime = 5 * time.Second

var listeners = map[string]string{}

func useSecureBroker() error {
	text, err := os.ReadFile(filepath.Join(secureDir, "listeners"))
	if err != nil {
		return err
	}
	for listener := range strings.SplitSeq(strings.TrimSpace(string(text)), ",") {
		name, address, _ := strings.Cut(listener, "://")
		listeners[name] = address
	}
	return os.Setenv("STREAMER_TEST_KAFKA", listeners["OPEN"])
}

func newSecureSales(t *testing.T) *sales {
	t.Helper()
	if secureDir == "" {
		t.Skip("needs real, secured services: run make test-real")
	}
	s := newSales(t)
	s.Env["CERTS"] = secureDir
	return s
}

const (
	trusting   = `tls: {ca: "${CERTS}/ca.pem"}`
	identified = `tls: {ca: "${CERTS}/ca.pem", cert: "${CERTS}/client.pem", key: "${CERTS}/client.key"}`
)

func (s *sales) logIn(format string, args ...any) {
	s.connect("kafka: {brokers: %s, %s, sasl: {%s}}", listeners["SASL"], trusting, fmt.Sprintf(format, args...))
}

// acl allows one operation on a kind of resource, whose name is the topology's and a suffix.
type acl struct {
	kind, suffix string // a suffix of "." is a prefix
	operation    kadm.ACLOperation
}

// leastACLs is the list in docs/security.md.
var leastACLs = []acl{
	{"topic", "-in", kadm.OpRead}, {"topic", "-in", kadm.OpDescribeConfigs},
	{"topic", ".", kadm.OpCreate}, {"topic", ".", kadm.OpRead}, {"topic", ".", kadm.OpWrite}, {"topic", ".", kadm.OpDescribeConfigs}, trimming,
	{"topic", "-out", kadm.OpCreate}, {"topic", "-out", kadm.OpWrite}, {"topic", "-out", kadm.OpDescribeConfigs},
	{"group", "", kadm.OpRead}, {"transaction", ".", kadm.OpWrite},
}

// trimming is the one ACL that a run can do without, at the cost of disk.
var trimming = acl{"topic", ".", kadm.OpDelete}

func (a acl) String() string { return fmt.Sprintf("%s on %s NAME%s", a.operation, a.kind, a.suffix) }

func (s *sales) binding(user string, a acl) *kadm.ACLBuilder {
	b := kadm.NewACLs().Allow("User:" + user).AllowHosts("*").Operations(a.operation).ResourcePatternType(kadm.ACLPatternLiteral)
	if a.suffix == "." {
		b.ResourcePatternType(kadm.ACLPatternPrefixed)
	}
	return map[string]func(...string) *kadm.ACLBuilder{"topic": b.Topics, "group": b.Groups,
		"transaction": b.TransactionalIDs}[a.kind](s.Name + a.suffix)
}

func (s *sales) allow(user string, acls []acl) {
	admin := s.Admin()
	for _, a := range acls {
		results, err := admin.CreateACLs(s.T.Context(), s.binding(user, a))
		s.Must(err)
		s.Must(results[0].Err)
	}
	s.Await("the broker to know the ACLs", func() bool {
		found, err := admin.DescribeACLs(s.T.Context(), s.binding(user, acls[len(acls)-1]))
		return err == nil && len(found[0].Described) > 0
	})
}

func (s *sales) setPassword(user string, mechanism kadm.ScramMechanism, password string) {
	results, err := s.Admin().AlterUserSCRAMs(s.T.Context(), nil,
		[]kadm.UpsertSCRAM{{User: user, Mechanism: mechanism, Iterations: 4096, Password: password}})
	s.Must(err)
	s.Must(results.Error())
}

func (s *sales) useSCRAM(mechanism kadm.ScramMechanism) (user string) {
	s.setPassword(s.Name, mechanism, "scram"+secret)
	s.logIn("mechanism: %s, user: %s, password: scram%s", mechanism, s.Name, secret)
	return s.Name
}

// tokenLifetime is well below how long TestLogins runs, so that no run gets by on one token.
const tokenLifetime = 2 * loginLifetime

// token returns an unsigned JWT.
func token(user string, lifetime time.Duration) string {
	part := base64.RawURLEncoding.EncodeToString
	now := time.Now()
	return part([]byte(`{"alg":"none"}`)) + "." +
		part(fmt.Appendf(nil, `{"sub":%q,"iat":%d,"exp":%d}`, user, now.Add(-time.Hour).Unix(), now.Add(lifetime).Unix())) + "."
}

func (s *sales) useTokenFile() (user string) {
	renew := func() {
		s.WriteFile("token.new", token(s.Name, tokenLifetime)+"\n")
		s.Must(os.Rename(filepath.Join(s.Dir, "token.new"), filepath.Join(s.Dir, "token")))
	}
	renew()
	stopped := make(chan struct{})
	s.T.Cleanup(func() { <-stopped })
	go func() {
		defer close(stopped)
		for ; s.T.Context().Err() == nil; time.Sleep(tokenLifetime / 10) {
			renew()
		}
	}()
	s.logIn("mechanism: OAUTHBEARER, token_file: token")
	return s.Name
}

// useOAuth starts a token server. Its refusal repeats the secret, as some do.
func (s *sales) useOAuth(clientSecret string) (user string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if id, given, _ := r.BasicAuth(); given != "client"+secret ||
			r.FormValue("grant_type") != "client_credentials" || r.FormValue("scope") != "kafka" {
			http.Error(w, `{"error":"invalid_client","error_description":"`+clientSecret+`"}`, http.StatusUnauthorized)
		} else {
			_ = json.NewEncoder(w).Encode(map[string]any{"access_token": token(id, tokenLifetime),
				"token_type": "Bearer", "expires_in": tokenLifetime.Seconds()})
		}
	}))
	s.T.Cleanup(server.Close)
	s.logIn("mechanism: OAUTHBEARER, oauth: {token_url: %q, client_id: %s, client_secret: %s, scopes: [kafka]}", server.URL, s.Name, clientSecret)
	return s.Name
}

// TestLogins runs a feed with the least ACLs, through several ends of its logins and tokens.
func TestLogins(t *testing.T) {
	together(t, map[string]func(*sales) (user string){
		"TLS": func(s *sales) string {
			s.connect("kafka: {brokers: %s, %s}", listeners["TLS"], trusting)
			return "ANONYMOUS"
		},
		"mutual TLS": func(s *sales) string {
			s.connect("kafka: {brokers: %s, %s}", listeners["MUTUAL"], identified)
			return "CN=client"
		},
		"PLAIN": func(s *sales) string {
			s.logIn("mechanism: PLAIN, user: plain, password: plain" + secret)
			return "plain"
		},
		"SCRAM-SHA-256":      func(s *sales) string { return s.useSCRAM(kadm.ScramSha256) },
		"SCRAM-SHA-512":      func(s *sales) string { return s.useSCRAM(kadm.ScramSha512) },
		"token file":         (*sales).useTokenFile,
		"client credentials": func(s *sales) string { return s.useOAuth("client" + secret) },
	}, func(t *testing.T, logIn func(*sales) string) {
		s := newSecureSales(t)
		s.allow(logIn(s), leastACLs)
		p := start(s.Feed, "run")
		s.flows(p)
		for end := time.Now().Add(tokenLifetime + loginLifetime); time.Now().Before(end); time.Sleep(200 * time.Millisecond) {
			s.send()
		}
		s.flows(p)
		if output := p.stop(); strings.Contains(output, "goes back") || strings.Contains(output, "cannot be trimmed") ||
			strings.Contains(output, "waiting for kafka") {
			t.Errorf("the run was disturbed:\n%s", output)
		}
		runToEnd(s.Feed).exits(0)
		s.check()
		start(s.Feed, "status").exits(0)
	})
}

func TestWrongLogins(t *testing.T) {
	const wrongLogin = "check the user name and the password or token"
	type wrong struct {
		connect func(*sales)
		why     string
	}
	together(t, map[string]wrong{
		"PLAIN":         {func(s *sales) { s.logIn("mechanism: PLAIN, user: plain, password: wrong" + secret) }, wrongLogin},
		"SCRAM":         {func(s *sales) { s.logIn("mechanism: SCRAM-SHA-512, user: nobody, password: wrong" + secret) }, wrongLogin},
		"no token":      {func(s *sales) { s.logIn("mechanism: OAUTHBEARER, token: wrong" + secret) }, wrongLogin},
		"expired token": {func(s *sales) { s.logIn("mechanism: OAUTHBEARER, token: %s", token("ann", -time.Minute)) }, wrongLogin},
		"client secret": {func(s *sales) { s.useOAuth("wrong" + secret) }, "answered 401 Unauthorized; check token_url, client_id, client_secret"},
		"a mechanism that is off": {func(s *sales) {
			s.Env["AWS_ACCESS_KEY_ID"], s.Env["AWS_SECRET_ACCESS_KEY"] = "AKIDEXAMPLE", "aws"+secret
			s.logIn("mechanism: AWS_MSK_IAM, region: eu-west-1")
		}, "choose a SASL mechanism that the broker has enabled"},
		"no TLS":         {func(s *sales) { s.connect("kafka: {brokers: %s}", listeners["TLS"]) }, "wants TLS"},
		"no login":       {func(s *sales) { s.connect("kafka: {brokers: %s, %s}", listeners["SASL"], trusting) }, "wants a login by"},
		"no authority":   {func(s *sales) { s.connect("kafka: {brokers: %s, tls: {}}", listeners["TLS"]) }, "check the certificates"},
		"no certificate": {func(s *sales) { s.connect("kafka: {brokers: %s, %s}", listeners["MUTUAL"], trusting) }, "check the certificates"},
	}, func(t *testing.T, c wrong) {
		s := newSecureSales(t)
		c.connect(s)
		runToEnd(s.Feed).refused(c.why)
	})
}

// TestEachACLIsNeeded also shows that the documented list is the least.
func TestEachACLIsNeeded(t *testing.T) {
	cases := map[string]acl{}
	for _, a := range leastACLs {
		cases[a.String()] = a
	}
	together(t, cases, func(t *testing.T, missing acl) {
		s := newSecureSales(t)
		s.allow(s.useSCRAM(kadm.ScramSha256), slices.DeleteFunc(slices.Clone(leastACLs), func(a acl) bool { return a == missing }))
		s.send()
		if missing == trimming {
			runToEnd(s.Feed).exits(0, "cannot be trimmed")
		} else {
			runToEnd(s.Feed).refused("grant this user")
		}
	})
}

func TestAccessEndsInMidRun(t *testing.T) {
	revoke := func(a acl) func(*sales) (string, func()) {
		return func(s *sales) (string, func()) {
			_, err := s.Admin().DeleteACLs(s.T.Context(), s.binding(s.Name, a))
			s.Must(err)
			return "grant this user", func() { s.allow(s.Name, []acl{a}) }
		}
	}
	together(t, map[string]func(*sales) (why string, mend func()){
		"source": revoke(acl{"topic", "-in", kadm.OpRead}), "target": revoke(acl{"topic", "-out", kadm.OpWrite}),
		"group": revoke(acl{"group", "", kadm.OpRead}), "transactions": revoke(acl{"transaction", ".", kadm.OpWrite}),
		"password": func(s *sales) (string, func()) {
			s.setPassword(s.Name, kadm.ScramSha256, "new"+secret)
			return "check the user name and the password", func() { s.logIn("mechanism: SCRAM-SHA-256, user: %s, password: new%s", s.Name, secret) }
		},
	}, func(t *testing.T, end func(*sales) (string, func())) {
		s := newSecureSales(t)
		s.allow(s.useSCRAM(kadm.ScramSha256), leastACLs)
		p := start(s.Feed, "run")
		s.flows(p)
		why, mend := end(s)
		s.sendUntilEnd(p)
		p.refused(why)
		mend()
		runToEnd(s.Feed).exits(0)
		s.check()
	})
}

func TestFactsDoNotPassAFeedThatTheyMayNotSee(t *testing.T) {
	t.Parallel()
	s, filler := newSecureSales(t), enginetest.New(t, "")
	s.Query("DROP TABLE products")
	s.WriteFile("products.csv", "product,price\n0,1\n")
	s.WriteFile("filler.yaml", "name: "+filler.Name+`
steps:
  - {name: in, source: {file: products.csv, ports: {product: integer, price: bigint}}}
  - {name: out, target: {table: products, key: [product]}}`)
	loader := *s.Feed
	loader.Path = filepath.Join(filepath.Dir(s.Path), "filler.yaml")
	runToEnd(&loader).exits(0)

	s.allow(s.useSCRAM(kadm.ScramSha256), leastACLs)
	s.send()
	runToEnd(s.Feed).exits(2, "must wait for the feed that fills table products", "other_feeds: ignore")
	(&sales{Feed: filler}).allow(s.Name, []acl{{"topic", ".", kadm.OpRead}, {"group", "", kadm.OpDescribe}})
	runToEnd(s.Feed).exits(0)
}
