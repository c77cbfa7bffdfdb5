package embedded

import (
	"fmt"
	"net"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kfake"
)

// Kafka is one broker that speaks the Kafka protocol, transactions included.
// Like a production cluster, it creates no topic unasked.
type Kafka struct {
	Addr string // host:port

	cluster *kfake.Cluster
}

// StartKafka starts the broker alone.
func StartKafka(opts Options) (*Kafka, error) {
	listener, err := opts.listen("Kafka", 9092)
	if err != nil {
		return nil, err
	}
	config := []kfake.Opt{
		kfake.NumBrokers(1),
		kfake.DefaultNumPartitions(1),
		kfake.ListenFn(func(_, _ string) (net.Listener, error) { return listener, nil }),
	}
	if opts.Dir != "" {
		config = append(config, kfake.DataDir(filepath.Join(opts.Dir, "kafka")))
	}
	cluster, err := kfake.NewCluster(config...)
	if err != nil {
		listener.Close()
		return nil, fmt.Errorf("starting the Kafka broker: %w", err)
	}
	return &Kafka{Addr: listener.Addr().String(), cluster: cluster}, nil
}

// Close stops the broker.
func (k *Kafka) Close() error {
	k.cluster.Close()
	return nil
}
