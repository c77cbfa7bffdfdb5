package lookup

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"streamer/internal/retry"
)

// passingReplies start the errors of a Redis server that will soon be able to answer.
var passingReplies = []string{
	"LOADING", "BUSY", "MASTERDOWN", "READONLY", "TRYAGAIN", "CLUSTERDOWN", "MOVED", "ASK",
	"NOREPLICAS", "MISCONF", "OOM", "max number of clients",
}

// explainRedis names the server in an error, and marks those that waiting cannot mend.
func explainRedis(client redis.UniversalClient, err error) error {
	if err == nil {
		return nil
	}
	address := redisAddress(client)
	_, single := client.(*redis.Client)
	_, refused := errors.AsType[redis.Error](err)
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	failure, _ := errors.AsType[*net.OpError](err)
	switch {
	case redis.IsAuthError(err):
		return retry.Permanent(fmt.Errorf("the Redis server at %s refused the login; check the user and password in its URL", address))
	case errors.Is(err, redis.Nil):
		return retry.Permanent(fmt.Errorf("cannot find the Redis server %s; check the name of the master", address))
	case single && (redis.HasErrorPrefix(err, "CROSSSLOT") || redis.HasErrorPrefix(err, "MOVED")):
		return retry.Permanent(fmt.Errorf("the Redis server at %s is a node of a cluster; add cluster: true to the connection", address))
	case redis.IsPermissionError(err):
		return retry.Permanent(fmt.Errorf("the Redis server at %s answered: %w; allow that with ACL SETUSER", address, err))
	case distrusted:
		return retry.Permanent(fmt.Errorf("the Redis server at %s: %w; name its certificate authority in the connection's TLS settings",
			address, err))
	case failure != nil && failure.Op == "remote error": // how crypto/tls reports the peer's refusal
		return retry.Permanent(fmt.Errorf("the Redis server at %s: %w; check cert and key in the connection's TLS settings", address, err))
	case !refused:
		return fmt.Errorf("cannot reach Redis at %s: %w; start it, or correct connections.redis or STREAMER_REDIS", address, err)
	}
	passing := slices.ContainsFunc(passingReplies, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
	if err = fmt.Errorf("the Redis server at %s answered: %w", address, err); passing {
		return err
	}
	return retry.Permanent(err)
}

// getAll returns the values of some keys, each a string or nil, and waits for a failing server.
func getAll(ctx context.Context, client redis.UniversalClient, keys []string) (values []any, err error) {
	err = retry.Do(ctx, "redis", func() error {
		values, err = mget(ctx, client, keys)
		return explainRedis(client, err)
	})
	return values, err
}

func mget(ctx context.Context, client redis.UniversalClient, keys []string) ([]any, error) {
	if _, sharded := client.(*redis.ClusterClient); !sharded {
		return client.MGet(ctx, keys...).Result()
	}
	// A cluster takes an MGET only within one slot. The pipeline makes one round trip to each node.
	pipe, replies := client.Pipeline(), make([]*redis.SliceCmd, len(keys))
	for i, key := range keys {
		replies[i] = pipe.MGet(ctx, key)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	var values []any
	for _, reply := range replies {
		values = append(values, reply.Val()...)
	}
	return values, nil
}

func redisAddress(client redis.UniversalClient) string {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		return strings.Join(cluster.Options().Addrs, ",")
	}
	return client.(*redis.Client).Options().Addr
}
