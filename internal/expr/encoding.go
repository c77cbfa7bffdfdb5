package expr

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"hash/crc32"

	"streamer/internal/batch"
)

var encodingFunctions = []function{
	{"MD5", "value bytes", "The MD5 of binary, or of text in UTF-8, as 32 lower-case hex digits.", `MD5('a') → "0cc175b9c0f1b6a831c399e269772661"`,
		texts(func(s *site, dst []byte) []byte { sum := md5.Sum(s.text(0)); return hex.AppendEncode(dst, sum[:]) })},
	{"SHA256", "value bytes", "The SHA-256, as 64 lower-case hex digits.", `Left(SHA256('a'), 16) → "ca978112ca1bbdca"`,
		texts(func(s *site, dst []byte) []byte {
			sum := sha256.Sum256(s.text(0))
			return hex.AppendEncode(dst, sum[:])
		})},
	{"CRC32", "value bytes", "The CRC-32 (IEEE), as a bigint.", `CRC32('123456789') → 3421780262`,
		ints(batch.Bigint, func(s *site) int64 { return int64(crc32.ChecksumIEEE(s.text(0))) })},
	{"ENC_BASE64", "value bytes", "Standard base64.", `ENC_BASE64('hi') → "aGk="`,
		texts(func(s *site, dst []byte) []byte { return base64.StdEncoding.AppendEncode(dst, s.text(0)) })},
	{"DEC_BASE64", "s text", "The binary value that base64 spells.", `TO_CHAR(DEC_BASE64('aGk=')) → "hi"`,
		decoding("base64", base64.StdEncoding.AppendDecode)},
	{"ENC_HEX", "value bytes", "Lower-case hex digits.", `ENC_HEX('hi') → "6869"`,
		texts(func(s *site, dst []byte) []byte { return hex.AppendEncode(dst, s.text(0)) })},
	{"DEC_HEX", "s text", "The binary value that hex digits spell.", `TO_CHAR(DEC_HEX('6869')) → "hi"`, decoding("hex", hex.AppendDecode)},
	{"UUID UUID_STRING", "", "A random uuid (version 4). A replay gives another.", `UUID()`, volatile(uuids(4, func(*site) (id [16]byte) {
		rand.Read(id[:])
		return id
	}))},
	{"UUID5", "name bytes, [namespace uuid = '6ba7b811-9dad-11d1-80b4-00c04fd430c8']",
		"The uuid (version 5) of a name, the same in every run. The default namespace is that of URLs.",
		`UUID5('python.org', '6ba7b810-9dad-11d1-80b4-00c04fd430c8') → "886313e1-3b8a-5372-9b90-0c9aee199e5d"`, uuids(5, func(s *site) [16]byte {
			namespace, message := s.decimal(1).BigEndian(), stateOf[[]byte](s)
			*message = append(append((*message)[:0], namespace[:]...), s.text(0)...)
			sum := sha1.Sum(*message)
			return [16]byte(sum[:])
		})},
	{"TO_UUID", "s uuid", "The uuid that text spells.", `TO_UUID('123E4567E89B12D3A456426614174000') → "123e4567-e89b-12d3-a456-426614174000"`,
		func(c *call) *term { return c.args[0] }},
}

func decoding(name string, decode func(dst, text []byte) ([]byte, error)) binder {
	return bytesOf(batch.Binary, func(s *site, dst []byte) []byte {
		dst, err := decode(dst, s.text(0))
		if err != nil {
			s.fail(batch.CodeConversion, "%s is not %s", s.show(0), name)
		}
		return dst
	})
}

func uuids(version byte, bits func(s *site) [16]byte) binder {
	stamped := func(s *site) batch.Int128 {
		id := bits(s)
		id[6], id[8] = id[6]&0x0f|version<<4, id[8]&0x3f|0x80
		return batch.FromBigEndian(id[:])
	}
	return func(c *call) *term {
		return c.columnwise(batch.Of(batch.UUID), func(s *site) { eachRow(s, s.out.Wides, stamped) })
	}
}
