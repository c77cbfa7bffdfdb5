package lookup

import "sync/atomic"

// Epoch is shared by the lookups of one plan. In each epoch but 0, they use nothing that was cached or read before it began.
type Epoch struct{ number atomic.Int64 }

// Begin starts the epoch of this number, unless that is the current one. Any goroutine may call it.
func (e *Epoch) Begin(number int64) { e.number.Store(number) }

func (e *Epoch) current() int64 {
	if e == nil {
		return 0
	}
	return e.number.Load()
}
