package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
)

const (
	bodySize = 1000
	// revisionsEach is how many revisions a document has on average, in the compared workload.
	revisionsEach = 3
	// timesMemory is how much larger the state is than the memory that it is allowed.
	timesMemory = 10
)

var revisions = topic{"revisions", "revisions", "document", "schemas/revision.avsc", []field{long, long, body}}

// largeState keeps each document's body, and gives each revision the two ends of the body that it replaces.
var largeState = workload{
	name: "large-state", topics: []topic{revisions}, flink: []string{"large-state.sql"}, stateMB: 640,
	tables: []table{{"replacements", replacementColumns, replacementsAnswer("default.revisions")}},
}

const replacementColumns = "revision, document, replaced"

func replacementsAnswer(from string) string {
	return "SELECT revision, document, lagInFrame(ends) OVER (PARTITION BY document ORDER BY revision) AS replaced FROM " + from
}

func (w workload) documents() int { return w.stateMB * 1e6 / bodySize }

// stateMemory is a size as both engines read it.
func (w workload) stateMemory() string { return fmt.Sprint(w.stateMB*1e6/timesMemory>>10, "KB") }

func (w workload) stateEnv(input topic) []string {
	return []string{"STATE_MEMORY=" + w.stateMemory(), "REVISIONS=" + input.name}
}

// defineRevisions makes a view of the first records of someRevisions.
func (c clickHouse) defineRevisions(ctx context.Context, documents, records int) error {
	return c.execute(ctx, "CREATE OR REPLACE VIEW revisions AS SELECT * FROM "+someRevisions(documents, 0, records))
}

// someRevisions is a stretch of a stream that first writes each document, and then any of them with equal chance.
func someRevisions(documents, first, count int) string {
	return fmt.Sprintf(`(SELECT toInt64(number) AS revision, toInt64(if(number < %[1]d, number, cityHash64(number) %% %[1]d)) AS document,
		hex(reinterpretAsFixedString(bitOr(cityHash64(number, 1), 0x8000000000000000))) AS ends FROM numbers(%[2]d, %[3]d))`, documents, first, count)
}

// body makes an Avro string of a String's two halves, with random characters between them. ClickHouse would be slow to hash so many.
func body(record, row []byte) (longer, rest []byte) {
	ends, rest := row[1:1+row[0]], row[1+row[0]:]
	record = append(binary.AppendVarint(record, bodySize), ends[:len(ends)/2]...)
	random := rand.NewPCG(binary.LittleEndian.Uint64(ends), binary.LittleEndian.Uint64(ends[8:]))
	for range (bodySize - len(ends)) / 8 {
		record = binary.LittleEndian.AppendUint64(record, random.Uint64()&0x3f3f3f3f3f3f3f3f+0x3030303030303030)
	}
	return append(record, ends[len(ends)/2:]...), rest
}
