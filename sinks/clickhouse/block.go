package clickhouse

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"sync"
	"time"

	"streamer/sinks/clickhouse/native"
)

// A sealed block is blockMagic, whose last byte is the format's version; the frames; the header as JSON; the header's
// length; and a checksum of all before it. The header comes last so that sealing moves no rows.
const (
	blockMagic  = "SBK\x01"
	blockFooter = 8
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Block is the rows of one insert, with all that is needed to deliver them. Its methods must not overlap.
type Block struct {
	header    blockHeader
	data      []byte
	framesEnd int // in data, which goes on past it once the block is sealed
	size      int
	home      *sync.Pool
	// guarded makes its inserts check the table's layout. A courier sets it, as only that can refit the block.
	guarded bool
	// joint is set once it has been in a joint insert, and scattered if some of its rows may have landed under another token.
	joint     *jointAttempt
	scattered bool
}

type blockHeader struct {
	ID     blockID         `json:"id"`
	Rows   int             `json:"rows"`
	Inputs []native.Column `json:"inputs"`
	Insert insertPlan      `json:"insert"`
}

// blockID rises with time, so that an index finds a block's rows at once.
type blockID struct {
	Micros int64  `json:"micros"`
	Random uint64 `json:"random"`
}

func newBlockID() blockID {
	var random [8]byte
	rand.Read(random[:])
	return blockID{time.Now().UnixMicro(), binary.LittleEndian.Uint64(random[:])}
}

// ID implements sinks.Block.
func (b *Block) ID() string { return b.header.ID.number() }

// Rows returns the number of rows.
func (b *Block) Rows() int { return b.header.Rows }

// Size returns the bytes of its compressed rows. Neither Seal nor Omit changes it.
func (b *Block) Size() int { return b.size }

// Table returns the table's name as the topology had it.
func (b *Block) Table() string { return b.header.Insert.Name }

// Seal returns the block's stored form, which is valid until Release.
func (b *Block) Seal() []byte {
	if len(b.data) == b.framesEnd {
		header, _ := json.Marshal(b.header) // it holds nothing that can fail
		b.data = binary.LittleEndian.AppendUint32(append(b.data, header...), uint32(len(header)))
		b.data = binary.LittleEndian.AppendUint32(b.data, crc32.Checksum(b.data, castagnoli))
	}
	return b.data
}

var errDamagedBlock = errors.New("a stored block is damaged")

// OpenBlock reads what Seal has returned. The block borrows those bytes.
func OpenBlock(sealed []byte) (*Block, error) {
	versionAt, footerAt := len(blockMagic)-1, len(sealed)-blockFooter
	if footerAt < len(blockMagic) || !bytes.HasPrefix(sealed, []byte(blockMagic[:versionAt])) {
		return nil, errDamagedBlock
	}
	if sealed[versionAt] != blockMagic[versionAt] {
		return nil, fmt.Errorf("a stored block is in format %d, and this streamer knows format %d; use a newer streamer",
			sealed[versionAt], blockMagic[versionAt])
	}
	b := &Block{data: sealed, framesEnd: footerAt - int(binary.LittleEndian.Uint32(sealed[footerAt:]))}
	if b.framesEnd < len(blockMagic) || crc32.Checksum(sealed[:footerAt+4], castagnoli) != binary.LittleEndian.Uint32(sealed[footerAt+4:]) ||
		json.Unmarshal(sealed[b.framesEnd:footerAt], &b.header) != nil {
		return nil, errDamagedBlock
	}
	b.size = b.framesEnd
	return b, nil
}

// Release gives the block's memory back. Only Rows, Size and Table may be called afterwards.
func (b *Block) Release() {
	if data := b.data; b.home != nil && data != nil {
		b.home.Put(&data)
	}
	b.data = nil
}
