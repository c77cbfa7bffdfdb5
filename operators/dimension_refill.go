package operators

import "streamer/internal/batch"

// Refiller is an Operator whose state holds all that its table should.
type Refiller interface {
	// Refill writes every row again.
	Refill(out Output) error
}

// Refill implements Refiller. The rows keep their surrogates, and no longer name the records that made them.
func (o *dimensionOp) Refill(out Output) error {
	cause := &batch.Meta{Time: batch.NoTime}
	for r := range o.latest.All() {
		var m member
		m.read(o.latest.Key(r), o.latest.Value(r))
		for more := m.status != memberAbsent; more; more = o.stepBack(&m) {
			if err := o.write(&m, cause, out); err != nil {
				return err
			}
		}
	}
	return o.send(out)
}
