package guardtest

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"streamer/internal/connect"
)

// leastRedisRules is the list in docs/security.md.
const leastRedisRules = "~streamer:* +mget +set"

// redisServer is a real server that speaks only TLS, and wants a client certificate and a password.
type redisServer struct {
	*redis.Client // as its administrator
	address, port string
	kill          func()
}

func (s *sales) freePort() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.Must(err)
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

func (s *sales) certificates() *tls.Config {
	config, err := (&connect.TLS{CA: secureDir + "/ca.pem", Cert: secureDir + "/client.pem", Key: secureDir + "/client.key"}).Load()
	s.Must(err)
	return config
}

func (s *sales) startRedis(config string, flags ...string) *redisServer {
	r := &redisServer{port: s.freePort()}
	r.address = "127.0.0.1:" + r.port
	dir := s.T.TempDir()
	path := filepath.Join(dir, "redis.conf")
	s.Must(os.WriteFile(path, fmt.Appendf(nil, `bind 127.0.0.1
		port 0
		tls-port %s
		tls-ca-cert-file %[2]s/ca.pem
		tls-cert-file %[2]s/server.pem
		tls-key-file %[2]s/server.key
		tls-replication yes
		dir %s
		requirepass admin%s
		%s`, r.port, secureDir, dir, secret, config), 0o600))
	ctx, cancel := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, "redis-server", append([]string{path}, flags...)...)
	s.Must(cmd.Start())
	r.Client = redis.NewClient(&redis.Options{Addr: r.address, Password: "admin" + secret, TLSConfig: s.certificates()})
	r.kill = sync.OnceFunc(func() {
		cancel()
		_ = cmd.Wait() // it has been killed
		r.Close()
	})
	s.T.Cleanup(r.kill)
	s.Await("Redis to start", func() bool { return r.Ping(ctx).Err() == nil })
	return r
}

// startCache starts a server with a user for streamer.
func (s *sales) startCache(rules, config string) *redisServer {
	return s.startRedis(fmt.Sprintf("save \"\"\nrepl-diskless-sync-delay 0\nmasterauth admin%[1]s\nuser feed on >feed%[1]s %s\n%s",
		secret, rules, config))
}

func (s *sales) useRedis(password string, r *redisServer, fields string) {
	s.connect(`redis: {url: "rediss://feed:%s@%s", %s}`, password, r.address, fields)
}

// cached counts the rows of lookups that a server holds.
func (r *redisServer) cached() int {
	return len(r.Keys(context.Background(), "streamer:lookup:*").Val())
}

func TestRedisLogin(t *testing.T) {
	s := newSecureSales(t)
	r := s.startCache(leastRedisRules, "")
	s.send()
	for _, c := range []struct{ password, tls, why string }{
		{"wrong" + secret, identified, "refused the login"},
		{"feed" + secret, "tls: {}", "name its certificate authority"},
		{"feed" + secret, trusting, "check cert and key"},
	} {
		s.useRedis(c.password, r, c.tls)
		runToEnd(s.Feed).refused(c.why)
	}
	s.useRedis("feed"+secret, r, identified)
	p := start(s.Feed, "run")
	if s.flows(p); r.cached() != s.good {
		t.Errorf("%d rows are cached, want %d", r.cached(), s.good)
	}
	s.Must(r.ACLSetUser(t.Context(), "feed", "-mget").Err())
	s.sendUntilEnd(p)
	p.refused("allow that with ACL SETUSER")
	s.Must(r.ACLSetUser(t.Context(), "feed", "+mget").Err())
	runToEnd(s.Feed).exits(0)
	s.check()
}

func TestRedisCluster(t *testing.T) {
	s, ctx := newSecureSales(t), t.Context()
	const slots = 16384
	var nodes []*redisServer
	for i := range 2 {
		bus := s.freePort()
		node := s.startCache(leastRedisRules+" +cluster|slots +command", "cluster-enabled yes\ntls-cluster yes\ncluster-port "+bus)
		s.Must(node.ClusterAddSlotsRange(ctx, i*slots/2, (i+1)*slots/2-1).Err())
		if nodes = append(nodes, node); i > 0 {
			s.Must(nodes[0].Do(ctx, "CLUSTER", "MEET", "127.0.0.1", node.port, bus).Err())
		}
	}
	for _, node := range nodes {
		s.Await("the cluster to form", func() bool { return strings.Contains(node.ClusterInfo(ctx).Val(), "cluster_state:ok") })
	}
	s.send()
	s.send()
	s.useRedis("wrong"+secret, nodes[0], identified+", cluster: true")
	runToEnd(s.Feed).refused("refused the login")
	s.useRedis("feed"+secret, nodes[0], identified)
	runToEnd(s.Feed).refused("cluster: true")
	s.useRedis("feed"+secret, nodes[0], identified+", cluster: true")
	runToEnd(s.Feed).exits(0)
	s.check()
	if a, b := nodes[0].cached(), nodes[1].cached(); a == 0 || b == 0 || a+b != s.good {
		t.Errorf("the nodes hold %d and %d rows, want %d between them", a, b, s.good)
	}

	// A new process finds the same keys in the cluster, and so does not see the table change.
	s.Query("TRUNCATE TABLE products")
	s.in.Send(`{"id":-1,"product":3}`, `{"id":-2,"product":4}`, `{"id":-3,"product":5}`)
	runToEnd(s.Feed).exits(0)
	s.Expect("SELECT sum(price) FROM lines WHERE id < 0", "15")
}

func TestRedisSentinel(t *testing.T) {
	s, ctx := newSecureSales(t), t.Context()
	master := s.startCache(leastRedisRules, "")
	replica := s.startCache(leastRedisRules, "replicaof 127.0.0.1 "+master.port)
	s.Await("the replica to follow", func() bool { return strings.Contains(replica.Info(ctx, "replication").Val(), "master_link_status:up") })
	sentinel := s.startRedis(fmt.Sprintf(`user watcher on >watcher%[2]s &* +sentinel|get-master-addr-by-name +sentinel|sentinels +subscribe +ping
		sentinel monitor cache 127.0.0.1 %[1]s 1
		sentinel auth-pass cache admin%[2]s
		sentinel down-after-milliseconds cache 2000
		sentinel failover-timeout cache 10000`, master.port, secret), "--sentinel")
	down := &redisServer{address: "127.0.0.1:" + s.freePort()}
	use := func(name, password string) {
		s.useRedis("feed"+secret, down,
			fmt.Sprintf("%s, others: [%q], sentinel: {master: %s, user: watcher, password: %s}", identified, sentinel.address, name, password))
	}
	s.send()
	use("cache", "wrong"+secret)
	runToEnd(s.Feed).refused("refused the login")
	use("cash", "watcher"+secret)
	runToEnd(s.Feed).refused("check the name of the master")

	use("cache", "watcher"+secret)
	p := start(s.Feed, "run")
	s.flows(p)
	s.Await("the replica to have the rows", func() bool { return replica.cached() == s.good })
	master.kill()
	if s.flows(p); replica.cached() != s.good {
		t.Errorf("the new master holds %d rows, want %d", replica.cached(), s.good)
	}
	p.stop()
	runToEnd(s.Feed).exits(0)
	s.check()
}
