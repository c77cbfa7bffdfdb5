package sqldb

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/klauspost/compress/s2"

	"streamer/internal/batch"
	"streamer/internal/sqldb"
)

// A sealed block is blockMagic, whose last byte is its format, the length of its header, that as JSON, and the rows:
// an encoded batch, compressed with S2. The rows have their ports' types, so they can be fitted to whatever the table is by then.
const blockMagic = "SQLB\x01"

var errDamaged = errors.New("a stored block is damaged")

// place is how far one lane has come. A lane is the rows that one shard of one deployment writes to one table, numbered in their order.
type place struct {
	Lane    string `json:"lane"`
	Reached int64  `json:"reached"`
}

func newLane(writer uint32) string { return fmt.Sprintf("%d-%s", writer, rand.Text()) }

func isLaneOf(lane string, writer uint32) bool {
	return strings.HasPrefix(lane, fmt.Sprintf("%d-", writer))
}

func (p place) String() string { return p.Lane + ":" + strconv.FormatInt(p.Reached, 10) }

func parsePlace(text string) place {
	lane, number, _ := strings.Cut(text, ":")
	reached, _ := strconv.ParseInt(number, 10, 64) // anything else is the start of a lane that nothing has
	return place{lane, reached}
}

type blockHeader struct {
	Store string `json:"store"`
	// Name is the target's table, qualified, and Into the one that gets the rows.
	Name string     `json:"name"`
	Into sqldb.Name `json:"into"`
	// OfLoad is true if that is out of sight until the load ends.
	OfLoad bool `json:"of_load,omitempty"`
	// End is behind the block's last row. Nonce tells it from any other that might end there.
	End    place   `json:"end"`
	Nonce  string  `json:"nonce"`
	Rows   int     `json:"rows"`
	Layout *layout `json:"layout"`
}

// block implements sinks.Block.
type block struct {
	blockHeader
	sealed []byte
	body   int // where the rows start
	size   int
	// Its refused rows become dead letters in their order. Those before the row lettered are, and omitted counts them.
	lettered, omitted int
}

func sealBlock(header blockHeader, encoded []byte) *block {
	text, _ := json.Marshal(header) // it holds nothing that can fail
	sealed := append(binary.AppendUvarint([]byte(blockMagic), uint64(len(text))), text...)
	b := &block{blockHeader: header, body: len(sealed), sealed: append(sealed, s2.Encode(nil, encoded)...)}
	b.size = len(b.sealed)
	return b
}

// openBlock returns nil for a block of another kind of store.
func openBlock(sealed []byte) (*block, error) {
	rest, current := bytes.CutPrefix(sealed, []byte(blockMagic))
	if !bytes.HasPrefix(sealed, []byte(blockMagic[:len(blockMagic)-1])) {
		return nil, nil
	} else if !current {
		return nil, errors.New("a stored block was written by a newer streamer; use that one")
	}
	length, n := binary.Uvarint(rest)
	if n <= 0 || length > uint64(len(rest)-n) {
		return nil, errDamaged
	}
	b := &block{sealed: sealed, size: len(sealed), body: len(blockMagic) + n + int(length)}
	if json.Unmarshal(rest[n:][:length], &b.blockHeader) != nil || b.Layout == nil {
		return nil, errDamaged
	}
	return b, nil
}

func (b *block) decode() (*batch.Batch, error) {
	rows := batch.New(b.Layout.Ports)
	encoded, err := s2.Decode(nil, b.sealed[b.body:])
	if err == nil {
		err = rows.Decode(encoded)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return rows, nil
}

func (b *block) start() int64 { return b.End.Reached - int64(b.blockHeader.Rows) }

func (b *block) Table() string { return b.Name }
func (b *block) ID() string    { return b.End.String() }
func (b *block) Rows() int     { return b.blockHeader.Rows - b.omitted }
func (b *block) Size() int     { return b.size }
func (b *block) Seal() []byte  { return b.sealed }
func (b *block) Release()      { b.sealed = nil }

// omission stands for the next refused rows, in a few bytes however many those are.
func omission(refused []batch.Failure) []byte {
	return be.AppendUint32(be.AppendUint32(nil, uint32(refused[len(refused)-1].Row+1)), uint32(len(refused)))
}

func (b *block) Omit(rows []byte) error {
	if len(rows) != 8 {
		return errDamaged
	}
	b.lettered, b.omitted = int(be.Uint32(rows)), b.omitted+int(be.Uint32(rows[4:]))
	return nil
}
