package avro

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// MaxBlockBytes is the size of the largest block of a container file, packed or not.
const MaxBlockBytes = 128 << 20

const (
	containerMagic = "Obj\x01"
	maxMetadata    = 10_000
)

var (
	errDamaged  = errors.New("the Avro file is damaged")
	errBigBlock = fmt.Errorf("a block of the Avro file is larger than the limit of %d MiB", MaxBlockBytes>>20)
)

// Container reads the blocks of an object container file.
type Container struct {
	// Schema is the writer's.
	Schema *Schema

	in               *bufio.Reader
	sync             [16]byte
	unpack           func() error
	packed, unpacked bytes.Buffer
}

// OpenContainer reads a file's header.
func OpenContainer(r io.Reader) (*Container, error) {
	c := &Container{in: bufio.NewReader(r)}
	if magic, _ := c.in.Peek(len(containerMagic)); string(magic) != containerMagic {
		return nil, errors.New(`it is not an Avro container file, which begins with "Obj"`)
	}
	_, _ = c.in.Discard(len(containerMagic))
	avsc, codec, err := c.readMetadata()
	if err == nil {
		_, err = io.ReadFull(c.in, c.sync[:])
	}
	if err != nil {
		return nil, cutShort(err)
	}
	if c.Schema, err = Parse([]byte(avsc)); err != nil {
		return nil, err
	}
	return c, c.chooseCodec(codec)
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the Avro file is cut short")
	}
	return err
}

func (c *Container) readMetadata() (avsc, codec string, err error) {
	for entries := int64(0); ; {
		count, err := binary.ReadVarint(c.in)
		if count < 0 && err == nil {
			count = -count
			_, err = binary.ReadVarint(c.in)
		}
		if err != nil || count == 0 {
			return avsc, codec, err
		}
		if entries += count; count < 0 || count > maxMetadata || entries > maxMetadata {
			return "", "", errDamaged
		}
		for range count {
			if err := c.readBytes(); err != nil {
				return "", "", err
			}
			key := c.packed.String()
			if err := c.readBytes(); err != nil {
				return "", "", err
			}
			switch key {
			case "avro.schema":
				avsc = c.packed.String()
			case "avro.codec":
				codec = c.packed.String()
			}
		}
	}
}

// readBytes fills packed, which grows only as bytes really arrive.
func (c *Container) readBytes() error {
	size, err := binary.ReadVarint(c.in)
	switch {
	case err != nil:
		return err
	case size < 0:
		return errDamaged
	case size > MaxBlockBytes:
		return errBigBlock
	}
	c.packed.Reset()
	_, err = io.CopyN(&c.packed, c.in, size)
	return err
}

func (c *Container) chooseCodec(codec string) error {
	switch codec {
	case "", "null":
		c.unpack = func() error {
			c.packed, c.unpacked = c.unpacked, c.packed
			return nil
		}
	case "deflate":
		c.unpack = func() error { return c.inflate(flate.NewReader(&c.packed), nil) }
	case "bzip2":
		c.unpack = func() error { return c.inflate(bzip2.NewReader(&c.packed), nil) }
	case "xz":
		c.unpack = func() error { return c.inflate(xz.NewReader(&c.packed)) }
	case "snappy":
		c.unpack = c.unpackSnappy
	case "zstandard":
		// With a concurrency of 1 the reader starts no goroutines, and so needs no closing.
		reader, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxBlockBytes))
		c.unpack = func() error { return c.inflate(reader, reader.Reset(&c.packed)) }
		return err
	default:
		return fmt.Errorf("its codec is %q; write it with null, deflate, snappy, zstandard, bzip2 or xz", codec)
	}
	return nil
}

func (c *Container) inflate(r io.Reader, err error) error {
	if err == nil {
		_, err = c.unpacked.ReadFrom(io.LimitReader(r, MaxBlockBytes+1))
	}
	if c.unpacked.Len() > MaxBlockBytes {
		return errBigBlock
	}
	return err
}

func (c *Container) unpackSnappy() error {
	block := c.packed.Next(max(0, c.packed.Len()-crc32.Size))
	size, err := snappy.DecodedLen(block)
	if err != nil {
		return err
	}
	if size > MaxBlockBytes {
		return errBigBlock
	}
	c.unpacked.Grow(size)
	data, err := snappy.Decode(c.unpacked.AvailableBuffer()[:size], block)
	if err != nil {
		return err
	}
	if crc32.ChecksumIEEE(data) != binary.BigEndian.Uint32(c.packed.Bytes()) {
		return errors.New("its checksum is wrong")
	}
	c.unpacked.Write(data)
	return nil
}

// Next returns the next block and how many records it holds, or io.EOF. The data is valid until the next call.
func (c *Container) Next() (data []byte, records int64, err error) {
	if _, err := c.in.Peek(1); err != nil {
		return nil, 0, err
	}
	var sync [len(c.sync)]byte
	if records, err = binary.ReadVarint(c.in); err == nil {
		err = c.readBytes()
	}
	if err == nil {
		_, err = io.ReadFull(c.in, sync[:])
	}
	if err != nil {
		return nil, 0, cutShort(err)
	}
	if sync != c.sync {
		return nil, 0, errDamaged
	}
	c.unpacked.Reset()
	if err := c.unpack(); err != nil {
		return nil, 0, fmt.Errorf("a block cannot be unpacked: %w", cutShort(err))
	}
	if records < 0 || records > spareValues+int64(c.unpacked.Len()) {
		return nil, 0, errDamaged
	}
	return c.unpacked.Bytes(), records, nil
}
