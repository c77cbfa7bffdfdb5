package lookup

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"streamer/internal/retry"
)

// passingReplies start the errors of a Redis server that will soon be able to answer.
var passingReplies = []string{"LOADING", "BUSY", "MASTERDOWN", "READONLY", "TRYAGAIN", "NOREPLICAS", "MISCONF", "OOM", "max number of clients"}

// explainRedis names the server in an error, and marks those that waiting cannot mend.
func explainRedis(client *redis.Client, err error) error {
	if err == nil {
		return nil
	}
	address := client.Options().Addr
	_, refused := errors.AsType[redis.Error](err)
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case redis.IsAuthError(err):
		return retry.Permanent(fmt.Errorf("the Redis server at %s refused the login; check the user and password in its URL", address))
	case distrusted:
		return retry.Permanent(fmt.Errorf("the Redis server at %s: %w; name its certificate authority in the connection's TLS settings", address, err))
	case !refused:
		return fmt.Errorf("cannot reach Redis at %s: %w", address, err)
	}
	passing := slices.ContainsFunc(passingReplies, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
	if err = fmt.Errorf("the Redis server at %s answered: %w", address, err); passing {
		return err
	}
	return retry.Permanent(err)
}

// getAll returns the values of some keys, each a string or nil, and waits for a failing server.
func getAll(ctx context.Context, client *redis.Client, keys []string) (values []any, err error) {
	err = retry.Do(ctx, "redis", func() error {
		values, err = client.MGet(ctx, keys...).Result()
		return explainRedis(client, err)
	})
	return values, err
}
