package guardtest

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sr"

	"streamer/test/enginetest"
)

// The caps are far above what a refusal takes, and far below what following the input would.
const memoryCap, cpuCap = 512 << 20, 20 * time.Second

// staysSmall checks a process that has ended.
func (p *process) staysSmall() {
	p.t.Helper()
	state := p.cmd.ProcessState
	memory, cpu := state.SysUsage().(*syscall.Rusage).Maxrss, state.UserTime()+state.SystemTime()
	if runtime.GOOS != "darwin" {
		memory <<= 10
	}
	if p.t.Logf("%d MiB, %s of CPU", memory>>20, cpu); memory > memoryCap || cpu > cpuCap {
		p.t.Errorf("the caps are %d MiB and %s", memoryCap>>20, cpuCap)
	}
}

func nested(open, inner, end string, depth int) string {
	return strings.Repeat(open, depth) + inner + strings.Repeat(end, depth)
}

func TestTopologyPastALimit(t *testing.T) {
	t.Parallel()
	const source = "steps:\n  - {name: rows, source: {file: rows.csv, ports: {a: integer}}}\n"
	filter := func(condition string) string {
		return source + "  - name: some\n    filter: |\n      " + condition + "\n"
	}
	aliases, routines := "a0: &a0 [x, x]\n", "routines:\n  R0: {args: {n: integer}, value: n + n}\n"
	for i := 1; i < 32; i++ {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
		routines += fmt.Sprintf("  R%d: {args: {n: integer}, value: R%d(n) + R%[2]d(n)}\n", i, i-1)
	}
	f := enginetest.New(t, "")
	f.WriteFile("rows.csv", "a\n1\n")
	for name, c := range map[string]struct{ yaml, why string }{
		"file":             {strings.Repeat("# filler\n", 1<<20), "larger than 1048576 bytes"},
		"line":             {"description: " + strings.Repeat("x", 1<<19), "longer than 65536 bytes"},
		"aliases":          {aliases, "counting each use of an alias"},
		"YAML nesting":     {"params: " + nested("[", "1", "]", 30_000), "64"},
		"steps":            {source + strings.Join(enginetest.Numbered("  - {name: s%d, filter: a > 0}\n", 0, 2000), ""), "1000"},
		"shards":           {"shards: 1000000\n" + source, "1024"},
		"expression depth": {filter(nested("(", "a > 0", ")", 30_000)), "nests at most 1000 deep"},
		"expression text":  {filter(strings.Repeat("a > 0 OR\n      ", 50_000) + "TRUE"), "at most 262144 bytes"},
		"routines":         {routines + filter("R31(a) > 0"), "at most 20000 parts"},
		"pattern":          {filter("REG_MATCH('x', '" + strings.Repeat("a", 20_000) + "')"), "16"},
	} {
		t.Run(name, func(t *testing.T) {
			f := *f
			f.T = t
			f.Edit(c.yaml)
			p := start(&f, "check")
			t.Logf("%.300s", p.exits(2, c.why))
			p.staysSmall()
		})
	}
}

func TestRecordsPastALimit(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `
steps:
  - {name: json, source: {topic: "${NAME}-json", format: json, ports: {id: integer, width: integer}}}
  - {name: padded, expression: {ports: {text: "LPAD('x', width)"}}}
  - {name: from_json, target: {table: from_json}}
  - {name: avro, source: {topic: "${NAME}-avro", format: avro}}
  - {name: from_avro, target: {table: from_avro}}
`)
	registry, err := sr.NewClient(sr.URLs(f.Env["STREAMER_REGISTRY"]))
	f.Must(err)
	register := func(subject, fields string) []byte {
		schema, err := registry.CreateSchema(t.Context(), f.Name+subject,
			sr.Schema{Schema: `{"type":"record","name":"r","fields":[{"name":"id","type":"int"}` + fields + `]}`})
		f.Must(err)
		return binary.BigEndian.AppendUint32([]byte{0}, uint32(schema.ID))
	}
	plain := register("-avro-value",
		`,{"name":"items","type":{"type":"array","items":"int"},"default":[]},{"name":"note","type":"string","default":""}`)
	nulls := register("-nulls", `,{"name":"nulls","type":{"type":"array","items":"null"}}`)
	chain := register("-chain", `,{"name":"next","type":["null","r"]}`)
	avro := func(schema []byte, numbers ...int64) string {
		record := bytes.Clone(schema)
		for _, n := range numbers {
			record = binary.AppendVarint(record, n)
		}
		return string(record)
	}
	f.Topic("json", 1).Send(`{"id":1,"x":`+nested("[", "", "]", 400_000)+"}",
		`{"id":2,"width":2000000000}`, `{"id":1e999999999}`, `{"id":4,"width":3}`)
	f.Topic("avro", 1).Send(avro(plain, 1, 1<<40), avro(plain, 2, 0, 1<<40), avro(nulls, 3, 1<<40, 0),
		avro(chain)+strings.Repeat("\x02\x02", 400_000)+"\x02\x00", avro(plain, 5, 1, 7, 0, 0))
	p := runToEnd(f)
	p.exits(0)
	p.staysSmall()
	f.Expect("SELECT id, text FROM from_json", "4\t  x")
	f.Expect("SELECT id, items FROM from_avro", "5\t[7]")
	letters := f.DeadLetters()
	for _, letter := range letters {
		t.Logf("%s: %.200s", enginetest.Header(letter, "streamer.code"), enginetest.Header(letter, "streamer.error"))
	}
	if len(letters) != 7 {
		t.Errorf("%d dead letters, want 7", len(letters))
	}
}

// repeated returns size bytes of one letter, compressed.
func repeated(compress func(io.Writer) io.WriteCloser, before string, size int, after string) []byte {
	var packed bytes.Buffer
	w, chunk := compress(&packed), bytes.Repeat([]byte{'x'}, 1<<20)
	_, _ = io.WriteString(w, before) // a buffer takes everything
	for range size >> 20 {
		_, _ = w.Write(chunk)
	}
	_, _ = io.WriteString(w, after)
	w.Close()
	return packed.Bytes()
}

func gzipped(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }

func TestLinePastTheLimit(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t,
		"steps:\n  - {name: file, source: {file: rows.jsonl.gz, ports: {a: string}}}\n  - {name: rows, target: {table: rows, mode: append}}")
	f.WriteFile("rows.jsonl.gz", string(repeated(gzipped, `{"a":"first"}`+"\n"+`{"a":"`, 300<<20, `"}`+"\n"+`{"a":"last"}`)))
	p := start(f, "run")
	p.exits(0)
	p.staysSmall()
	f.Expect("SELECT a FROM rows ORDER BY a", "first\nlast")
	if letters := f.DeadLetters(); len(letters) != 1 || !strings.Contains(enginetest.Header(letters[0], "streamer.error"), "16 MiB") {
		t.Errorf("%d dead letters, want one that names the limit", len(letters))
	}
}

// rotting is a broker's listener that changes the word "rots" on its way out, as a bad disk would.
type rotting struct{ net.Listener }

type rottingConn struct{ net.Conn }

func (l rotting) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return rottingConn{conn}, err
}

func (c rottingConn) Write(p []byte) (int, error) {
	return c.Conn.Write(bytes.ReplaceAll(p, []byte(`"rots"`), []byte(`"ROTS"`)))
}

// rawBatch has a right checksum, and claims three records.
func rawBatch(codec int16, records []byte) []byte {
	b := kmsg.RecordBatch{
		Length: int32(49 + len(records)), PartitionLeaderEpoch: -1, Magic: 2, Attributes: codec, LastOffsetDelta: 2,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: 3, Records: records,
	}
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[21:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(nil)
}

// A real broker turns most of these away, so the test has a broker of its own.
func TestPoisonBatch(t *testing.T) {
	t.Parallel()
	zstandard := func(w io.Writer) io.WriteCloser {
		encoder, _ := zstd.NewWriter(w) // only options can be wrong
		return encoder
	}
	type poison struct {
		batch []byte
		why   string
	}
	together(t, map[string]poison{
		"gzip":     {rawBatch(1, repeated(gzipped, "", 300<<20, "")), "decompresses to more than 256 MiB"},
		"snappy":   {rawBatch(2, binary.AppendUvarint(nil, 2<<30)), "decompresses to more than 256 MiB"},
		"zstd":     {rawBatch(4, repeated(zstandard, "", 2<<30, "")), "decompresses to more than 256 MiB"},
		"records":  {rawBatch(0, []byte("these are no records")), "corrupt record batch"},
		"checksum": {rawBatch(0, []byte(`"rots"`)), "its checksum is wrong"},
	}, func(t *testing.T, c poison) {
		cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.ListenFn(func(network, _ string) (net.Listener, error) {
			listener, err := net.Listen(network, "127.0.0.1:0")
			return rotting{listener}, err
		}))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(cluster.Close)
		f := enginetest.New(t, "steps:\n  - {name: topic, source: {topic: \"${NAME}-in\", format: json, ports: {id: integer}}}\n"+
			"  - {name: rows, target: {table: rows}}")
		f.Env["STREAMER_KAFKA"] = cluster.ListenAddrs()[0]
		// Later versions of Produce know a topic only by its id.
		own := []kgo.Opt{kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.MaxVersions(kversion.V3_9_0())}
		in := f.Topic("in", 1, own...)
		in.Send(`{"id":1}`, `{"id":2}`)
		request := kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 5000, Topics: []kmsg.ProduceRequestTopic{{
			Topic: in.Name, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: c.batch}},
		}}}
		reply, err := request.RequestWith(t.Context(), f.Client(own...))
		f.Must(err)
		f.Must(kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode))
		in.Send(`{"id":3}`)

		p := runToEnd(f)
		p.exits(1, c.why, "at offset 2", "--accept-loss")
		p.staysSmall()
		runToEnd(f, "--accept-loss").exits(0, "resuming_at=5")
		in.Send(`{"id":4}`)
		runToEnd(f).exits(0)
		f.Expect("SELECT groupArraySorted(9)(id) FROM rows", "[1,2,3,4]")
	})
}
