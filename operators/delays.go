package operators

// Delayer is a Config whose step may keep a row's effect back until the watermark has passed it.
type Delayer interface {
	Delays() bool
}

// Delays implements Delayer.
func (c *Aggregator) Delays() bool { return c.Emit.Value == "final" }

// Delays implements Delayer.
func (c *Sorter) Delays() bool { return true }
