package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

//go:embed checks.sql
var checksSQL string

var outputTopics = []string{"large", "dead-letters"}

// A mismatch is how a feed's outputs differ from the batch answer.
type mismatch struct {
	doubled int // right rows that are there too often; a total that only lags is none
	lines   []string
}

func (m *mismatch) Error() string {
	return "the outputs differ from batch SQL:\n  " + strings.Join(m.lines, "\n  ")
}

// check waits for the running processes to reach the batch answer unaided, stops them, and compares once more.
func (f *feed) check(ctx context.Context) error {
	// The outputs are taken to be final once they have not changed for this long.
	const still = 75 * time.Second
	if err := f.copyTopics(ctx, inputTopics); err != nil {
		return err
	}
	last, changed := "", time.Now()
	for {
		_, err := f.compare(ctx)
		wrong, differs := errors.AsType[*mismatch](err)
		if err == nil {
			break
		} else if !differs {
			return err
		}
		if err.Error() != last {
			last, changed = err.Error(), time.Now()
		} else if time.Since(changed) > still || f.without != "" && wrong.doubled > 0 {
			return err
		}
		sleep(ctx, 5*time.Second)
	}
	_ = sideBySide(f.nodes, func(n *node) error { n.stop(); return nil })
	rows, err := f.compare(ctx)
	if err == nil {
		f.logf("all outputs equal batch SQL: %d rows", rows)
	}
	return err
}

// compare runs each pair of queries in checks.sql, and counts every row on both sides.
func (f *feed) compare(ctx context.Context) (rows int, err error) {
	if err := f.copyTopics(ctx, outputTopics); err != nil {
		return 0, err
	}
	var wrong mismatch
	for _, check := range statements(f.readingPostgres(checksSQL)) {
		name, queries, _ := strings.Cut(strings.TrimPrefix(check, "-- "), "\n")
		got, want, _ := strings.Cut(queries, "-- must equal")
		answer, err := f.query(ctx, fmt.Sprintf(`
			SELECT sum(wanted), sum(greatest(wanted - got, 0)), sum(greatest(got - wanted, 0)), sumIf(got - wanted, got > wanted AND wanted > 0),
				minIf(row, got != wanted)
			FROM (SELECT row, countIf(streamed) AS got, countIf(NOT streamed) AS wanted FROM (
				SELECT toString(tuple(*)) AS row, true AS streamed FROM (%s) UNION ALL SELECT toString(tuple(*)), false FROM (%s)
			) GROUP BY row) FORMAT TSVRaw`, got, want))
		var wanted, missing, surplus, doubled int
		if err == nil {
			_, err = fmt.Sscan(answer, &wanted, &missing, &surplus, &doubled)
		}
		switch rows += wanted; {
		case err != nil:
			return 0, fmt.Errorf("checking %s: %w", name, err)
		case wanted == 0:
			return 0, fmt.Errorf("checking %s: the batch answer is empty, so the run was too short to show anything", name)
		case missing+surplus > 0:
			wrong.doubled += doubled
			wrong.lines = append(wrong.lines, fmt.Sprintf("%s: of %d rows, %d are missing, %d doubled and %d wrong, such as %s",
				name, wanted, missing, doubled, surplus-doubled, strings.SplitN(answer, "\t", 5)[4]))
		}
	}
	if len(wrong.lines) > 0 {
		return rows, &wrong
	}
	return rows, nil
}

// copyTopics puts the topics' committed records into the table "records", in place of any earlier copy.
func (f *feed) copyTopics(ctx context.Context, suffixes []string) error {
	for _, suffix := range suffixes {
		var rows strings.Builder
		encoder := json.NewEncoder(&rows)
		err := f.cluster.readTopic(ctx, f.topic(suffix), func(r *kgo.Record) error {
			headers := map[string]string{}
			for _, header := range r.Headers {
				headers[header.Key] = string(header.Value)
			}
			return encoder.Encode([]any{suffix, r.Partition, r.Offset, string(r.Key), string(r.Value), headers})
		})
		if err != nil {
			return fmt.Errorf("reading %s: %w", f.topic(suffix), err)
		}
		for _, statement := range []string{"ALTER TABLE records DROP PARTITION '" + suffix + "'",
			"INSERT INTO records FORMAT JSONCompactEachRow\n" + rows.String()} {
			if _, err := f.query(ctx, statement); err != nil {
				return err
			}
		}
	}
	return nil
}

// readTopic visits the committed records below the present high watermarks.
func (c *cluster) readTopic(ctx context.Context, topic string, visit func(*kgo.Record) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ends, err := offsets(ctx, c.admin.ListEndOffsets, topic)
	if err != nil {
		return err
	}
	unread := map[int32]bool{}
	for partition, end := range ends {
		if end.Offset > 0 {
			unread[partition] = true
		}
	}
	// A partition may end in a transaction's marker.
	client, err := c.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(250*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			if r.Offset+1 >= ends[r.Partition].Offset {
				delete(unread, r.Partition)
			}
			if r.Attrs.IsControl() {
				continue
			}
			if err := visit(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// offsets waits until every partition of a topic answers.
func offsets(ctx context.Context, list func(context.Context, ...string) (kadm.ListedOffsets, error),
	topic string) (map[int32]kadm.ListedOffset, error) {
	var listed kadm.ListedOffsets
	err := eventually(ctx, time.Second, func() (err error) {
		listed, err = list(ctx, topic)
		return errors.Join(err, listed.Error())
	})
	return listed[topic], err
}
