package connect

import (
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"streamer/internal/spec"
)

// Redis is the way to one Redis server, a Redis Cluster, or the master that Sentinels name.
type Redis struct {
	Endpoint `yaml:",inline"`
	Cluster  bool        `yaml:"cluster" doc:"The address is a node of a Redis Cluster."`
	Sentinel *Sentinel   `yaml:"sentinel" doc:"The address is a Sentinel's. The URL's user, password and database are the master's."`
	Others   []spec.Text `yaml:"others" doc:"More nodes or Sentinels to ask when the first is down, as host:port."`
}

// Sentinel says what to ask Redis Sentinels for.
type Sentinel struct {
	Pos      spec.Pos
	Master   string `yaml:"master" short:"true" required:"true" doc:"The name under which the Sentinels watch the master."`
	User     string `yaml:"user" doc:"The user for the Sentinels themselves."`
	Password string `yaml:"password" doc:"That user's password."`
}

func (r *Redis) check() error {
	var problems []error
	if r.Cluster && r.Sentinel != nil {
		problems = append(problems, r.Sentinel.Pos.Errorf("a Redis Cluster has no Sentinels; remove cluster or sentinel"))
	}
	for _, other := range r.Others {
		if _, _, err := net.SplitHostPort(other.Value); err != nil || strings.ContainsAny(other.Value, "/@") {
			problems = append(problems, other.Errorf("others must be addresses as host:port, such as redis-2:6379"))
		} else if !r.Cluster && r.Sentinel == nil {
			problems = append(problems, other.Errorf("others has no effect without cluster or sentinel"))
		}
	}
	return errors.Join(problems...)
}

// Waiting is left to retry.Do, which says why; the client would print its own lines.
var silenceRedis = sync.OnceFunc(logging.Disable)

func (r *Redis) open(certificates *tls.Config) (redis.UniversalClient, error) {
	o, err := redis.ParseURL(r.URL.Value)
	if err != nil {
		return nil, r.URL.Errorf("redis must be host:port, or a URL such as redis://user:password@host:6379/0")
	}
	silenceRedis()
	o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled = -1, 1, true
	if certificates != nil {
		o.TLSConfig = certificates
	}
	if o.TLSConfig != nil {
		o.TLSConfig.ServerName = "" // so that each node is checked against its own name
	}
	if !r.Cluster && r.Sentinel == nil {
		return redis.NewClient(o), nil
	}
	many := redis.UniversalOptions{
		Addrs: []string{o.Addr}, Username: o.Username, Password: o.Password, DB: o.DB, TLSConfig: o.TLSConfig,
		DialTimeout: o.DialTimeout, ReadTimeout: o.ReadTimeout, WriteTimeout: o.WriteTimeout,
		MaxRetries: o.MaxRetries, DialerRetries: o.DialerRetries, ContextTimeoutEnabled: true,
	}
	for _, other := range r.Others {
		many.Addrs = append(many.Addrs, other.Value)
	}
	if r.Cluster {
		if o.DB != 0 {
			return nil, r.URL.Errorf("a Redis Cluster has only database 0; remove the number from the URL")
		}
		return redis.NewClusterClient(many.Cluster()), nil
	}
	addresses := slices.Clone(many.Addrs)
	many.MasterName, many.SentinelUsername, many.SentinelPassword = r.Sentinel.Master, r.Sentinel.User, r.Sentinel.Password
	client := redis.NewFailoverClient(many.Failover())
	// Its dialer asks the Sentinels, so only messages read the address.
	client.Options().Addr = r.Sentinel.Master + " (Sentinels " + strings.Join(addresses, ",") + ")"
	return client, nil
}
