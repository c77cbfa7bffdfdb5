package engine

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"streamer/internal/engine/flow"
	"streamer/internal/kafka"
)

// A parcel must not overtake what its sender has sent through Kafka before. So a pipe is closed at first, and the sender
// ends its messages with a token, on which the receiver opens the pipe. What a closed pipe holds at the end of a round
// goes through Kafka too, with a new token behind it: no round waits for Kafka.

// A member reads no source while mostHanded of its parcels wait, and calls a round when overHanded do.
const mostHanded, overHanded = 16, 128

// pipes is guarded by the crew's lock.
type pipes struct {
	inbound []*pipe
	turn    int
	// handed counts the member's parcels in the others' pipes.
	handed int
	// traded is true if it has handed a parcel, or taken one with rows, in this round's time.
	traded bool
}

// pipe carries one member's parcels to another, in order.
type pipe struct {
	from    *mate
	parcels []parcel
	token   int64
	open    bool
}

type parcel struct {
	flow.Parcel
	news []int64 // see stamps
}

func (p *pipe) ready() bool { return p.open && len(p.parcels) > 0 }

func (m *mate) hasParcels() bool { return slices.ContainsFunc(m.inbound, (*pipe).ready) }

func (m *mate) pipeFrom(sender *mate) *pipe {
	i := slices.IndexFunc(m.inbound, func(p *pipe) bool { return p.from == sender })
	if i < 0 {
		i, m.inbound = len(m.inbound), append(m.inbound, &pipe{from: sender})
	}
	return m.inbound[i]
}

// dropPipes forgets those who have left.
func (m *mate) dropPipes() {
	m.inbound = slices.DeleteFunc(m.inbound, func(p *pipe) bool { return p.from.left })
}

// hand reports whether the shard is a member, which then gets the parcel.
func (m *mate) hand(shard int, handed parcel) bool {
	c := m.crew
	c.mu.Lock()
	defer c.mu.Unlock()
	to := c.member(shard)
	if to == nil {
		return false
	}
	p := to.pipeFrom(m)
	if p.parcels, m.handed, m.traded = append(p.parcels, handed), m.handed+1, true; p.open {
		signal(to.summons)
	}
	return true
}

// take returns a parcel from the next open pipe that has one.
func (m *mate) take() (taken parcel, found bool) {
	m.crew.mu.Lock()
	defer m.crew.mu.Unlock()
	for range m.inbound {
		m.turn = (m.turn + 1) % len(m.inbound)
		p := m.inbound[m.turn]
		if !p.ready() {
			continue
		}
		taken, m.traded = p.parcels[0], m.traded || p.parcels[0].HasRows()
		p.parcels = slices.Delete(p.parcels, 0, 1)
		if p.from.handed--; p.from.handed == mostHanded/2 {
			signal(p.from.summons)
		}
		return taken, true
	}
	return taken, false
}

// A token is a record of the exchange that has only a key.
func tokenRecord(token int64) kafka.Record { return kafka.Record{Key: binary.AppendVarint(nil, token)} }

func tokenIn(r kafka.Record) (token int64) {
	if r.Value == nil {
		token, _ = binary.Varint(r.Key)
	}
	return token
}

// openPipe takes a token that has come through Kafka.
func (m *mate) openPipe(token int64) {
	m.crew.mu.Lock()
	defer m.crew.mu.Unlock()
	for _, p := range m.inbound {
		p.open = p.open || p.token == token
	}
}

// spill is what must go through Kafka to one member, in this order.
type spill struct {
	to      int
	parcels []parcel
	token   int64
}

// emptyPipes ends a member's trade for this round, and reports whether there was any. Its open pipes must be empty.
func (m *mate) emptyPipes() (spills []spill, traded bool) {
	m.crew.mu.Lock()
	defer m.crew.mu.Unlock()
	for _, to := range m.crew.members {
		if to == m {
			continue
		}
		if p := to.pipeFrom(m); !p.open && (p.token == 0 || len(p.parcels) > 0) {
			p.token = 1 + rand.Int64N(math.MaxInt64)
			spills, p.parcels = append(spills, spill{to.number, p.parcels, p.token}), nil
		}
	}
	traded, m.traded, m.handed = m.traded, false, 0
	return spills, traded
}
