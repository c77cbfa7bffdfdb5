// Package embedded runs everything a topology needs on loopback, with nothing
// installed: a Kafka-protocol broker, a schema registry, Redis and ClickHouse.
// ClickHouse is the real engine. The other three are stand-ins, meant for trying
// things out and for tests.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/gofrs/flock"
)

// Options says where the services keep their data and listen.
type Options struct {
	// Dir keeps topics, schemas and tables from one start to the next.
	// When it is empty, they are gone after Close.
	Dir string
	// UsualPorts listens where clients look by default, not on free ports.
	UsualPorts bool
	// Progress, if set, is told about the one-time download of ClickHouse, and its restarts.
	Progress io.Writer

	confined bool // see Start
}

// Services is the whole running stack.
type Services struct {
	Kafka      *Kafka
	Registry   *Registry
	Redis      *Redis
	ClickHouse *ClickHouse

	// stateDir lasts as long as the topics do.
	stateDir string
	started  []io.Closer
}

// Start returns once all four services are ready. The context bounds only the
// start; they run until Close. The program must have called ServeIfChild.
// Its ClickHouse reaches no file outside its own folder, and takes no request from a web page.
func Start(ctx context.Context, opts Options) (*Services, error) {
	s := &Services{}
	opts.confined = true
	if err := s.start(ctx, opts); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Services) start(ctx context.Context, opts Options) (err error) {
	if opts.Dir != "" {
		lock, err := folderLock(opts.Dir)
		if err != nil {
			return err
		}
		if free, err := lock.TryLock(); err != nil {
			return fmt.Errorf("locking %s: %w", opts.Dir, err)
		} else if !free {
			return fmt.Errorf("another streamer is using %s: stop it, or choose another folder", opts.Dir)
		}
		s.started = append(s.started, lock)
		if s.stateDir, err = filepath.Abs(filepath.Join(opts.Dir, "state")); err != nil {
			return err
		}
	} else {
		if s.stateDir, err = os.MkdirTemp("", "streamer-state-"); err != nil {
			return err
		}
		s.started = append(s.started, passingFolder(s.stateDir))
	}
	if s.Kafka, err = StartKafka(opts); err != nil {
		return err
	}
	s.started = append(s.started, s.Kafka)
	if s.Registry, err = StartRegistry(opts); err != nil {
		return err
	}
	s.started = append(s.started, s.Registry)
	if s.Redis, err = StartRedis(opts); err != nil {
		return err
	}
	s.started = append(s.started, s.Redis)
	if s.ClickHouse, err = StartClickHouse(ctx, opts); err != nil {
		return err
	}
	s.started = append(s.started, s.ClickHouse, revive(s.ClickHouse, cmp.Or(opts.Progress, io.Discard)))
	return nil
}

// Env returns the STREAMER_*=… lines that point a topology at these services.
func (s *Services) Env() []string {
	return []string{
		"STREAMER_KAFKA=" + s.Kafka.Addr,
		"STREAMER_REGISTRY=" + s.Registry.URL,
		"STREAMER_REDIS=" + s.Redis.Addr,
		"STREAMER_CLICKHOUSE=" + s.ClickHouse.URL + "/default",
		"STREAMER_STATE_DIR=" + s.stateDir,
	}
}

// passingFolder is removed when it is closed.
type passingFolder string

func (f passingFolder) Close() error { return os.RemoveAll(string(f)) }

// Close stops the services.
func (s *Services) Close() error {
	var err error
	for i := len(s.started) - 1; i >= 0; i-- {
		err = errors.Join(err, s.started[i].Close())
	}
	s.started = nil
	return err
}

// listen opens the loopback port of the named service.
func (o Options) listen(service string, usualPort int) (net.Listener, error) {
	port := 0
	if o.UsualPorts {
		port = usualPort
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("port %d, the usual one for %s, is taken: stop what listens there, or add --env-file FILE to use free ports",
			port, service)
	}
	return listener, err
}

// freeAddr is listen for a service that has to open the port itself.
func (o Options) freeAddr(service string, usualPort int) (*net.TCPAddr, error) {
	listener, err := o.listen(service, usualPort)
	if err != nil {
		return nil, err
	}
	return listener.Addr().(*net.TCPAddr), listener.Close()
}

// folderLock creates dir, and returns the lock that stands for it. The system frees that when its process ends.
func folderLock(dir string) (*flock.Flock, error) {
	return flock.New(filepath.Join(dir, "lock")), os.MkdirAll(dir, 0o755)
}
