package operators

import (
	"bytes"
	"encoding/binary"
	"slices"

	"streamer/internal/batch"
	"streamer/state"
)

// A stored row starts with the first bytes of its Meta: none, its time and a spare byte, or those and its position.
const (
	metaNone  = 0
	metaTime  = 8 + 1
	metaWhole = metaTime + 16
)

func appendMeta(dst []byte, m *batch.Meta, size int) []byte {
	if size >= metaTime {
		dst = append(binary.LittleEndian.AppendUint64(dst, uint64(m.Time)), 0)
	}
	if size == metaWhole {
		dst = appendPosition(dst, m.Position)
	}
	return dst
}

func appendPosition(dst []byte, p batch.Position) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, uint64(p.Source)|uint64(p.Partition)<<32)
	return binary.LittleEndian.AppendUint64(dst, uint64(p.Offset))
}

func storedTime(row []byte) int64 { return int64(binary.LittleEndian.Uint64(row)) }

func readMeta(row []byte, size int) batch.Meta {
	m := batch.Meta{Time: batch.NoTime}
	if size >= metaTime {
		m.Time = storedTime(row)
	}
	if size == metaWhole {
		word := binary.LittleEndian.Uint64(row[metaTime:])
		m.Position = batch.Position{Source: uint32(word), Partition: int32(word >> 32), Offset: int64(binary.LittleEndian.Uint64(row[metaTime+8:]))}
	}
	return m
}

// versionSize is the length of a version as appendVersion writes it, in bytes that order as versions do.
const versionSize = 16

func appendVersion(dst []byte, version batch.Int128) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(version.Hi)), version.Lo)
}

func refIn(b []byte) state.Ref     { return state.Ref(binary.LittleEndian.Uint32(b)) }
func putRef(b []byte, r state.Ref) { binary.LittleEndian.PutUint32(b, uint32(r)) }

// encodeKeys resets keys to the values of some columns.
func encodeKeys(keys *state.Keys, columns []*batch.Column, rows int) {
	keys.Reset()
	for row := range rows {
		keys.Data = batch.AppendValues(keys.Data, columns, row)
		keys.End()
	}
}

const repeatSize = 4

// appendRepeat makes an item new to its set, by adding the number of items that start like it.
func appendRepeat(item []byte, sorted *state.Sorted, set state.Set) []byte {
	size, repeat := len(item), uint32(0)
	item = append(item, 0xff, 0xff, 0xff, 0xff)
	// Most items go at the end, which is found without comparing.
	below := set.Last()
	if below != 0 && bytes.Compare(sorted.Item(below), item) > 0 {
		below, _, _ = set.Around(item)
	}
	if below != 0 {
		if last := sorted.Item(below); len(last) == len(item) && string(last[:size]) == string(item[:size]) {
			repeat = binary.BigEndian.Uint32(last[size:]) + 1
		}
	}
	return binary.BigEndian.AppendUint32(item[:size], repeat)
}

// freeName returns a name for a new hidden port.
func freeName(name string, ports batch.Schema) string {
	for ports.Index(name) >= 0 {
		name += "_"
	}
	return name
}

// containsAll reports whether every port of part is in whole.
func containsAll(whole, part []int) bool {
	return !slices.ContainsFunc(part, func(port int) bool { return !slices.Contains(whole, port) })
}

// withPorts returns ports, followed by those of more that it lacks.
func withPorts(ports []int, more ...int) []int {
	ports = slices.Clone(ports)
	for _, port := range more {
		if !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	return ports
}

func portRange(n int) []int {
	ports := make([]int, n)
	for i := range ports {
		ports[i] = i
	}
	return ports
}

// emitAndReset passes a batch that the operator has filled down route 0, and empties it.
func emitAndReset(rows *batch.Batch, out Output) error {
	err := out.Emit(0, rows)
	rows.Reset()
	return err
}
