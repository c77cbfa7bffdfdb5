package embedded

import (
	"context"
	"fmt"
	"io"
)

// reviver starts ClickHouse again whenever it dies. The library aborts when it cannot send an error to a client that
// has hung up, such as a killed process or a Kafka client with the wrong port.
type reviver struct {
	stop context.CancelFunc
	done chan struct{}
}

// revive has the use of c until it is closed.
func revive(c *ClickHouse, news io.Writer) reviver {
	ctx, stop := context.WithCancel(context.Background())
	r := reviver{stop, make(chan struct{})}
	go func() {
		defer close(r.done)
		for {
			select {
			case <-ctx.Done():
				return
			case <-c.exited:
			}
			fmt.Fprintln(news, "ClickHouse has stopped, and starts again with its tables.")
			if err := c.Restart(ctx); err != nil && ctx.Err() == nil {
				fmt.Fprintln(news, err)
				return
			}
		}
	}()
	return r
}

func (r reviver) Close() error {
	r.stop()
	<-r.done
	return nil
}
