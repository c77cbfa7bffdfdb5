package clickhouse

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"streamer/internal/clickhouse"
	"streamer/internal/retry"
	"streamer/sinks"
)

// ClickHouse acknowledges an insert before it is on disk. After a power cut a table may lack it and still know its token,
// so a block is sent again under a new token where that cannot double it, and else under its own.

// othersPatience is how long other shards get to deliver their part of a table's lost rows.
const othersPatience, othersPoll = 15 * time.Second, 200 * time.Millisecond

// takesRepeats reports whether a block under a new token leaves a table with each row once.
func takesRepeats(table *clickhouse.Table) bool {
	return len(table.Views) == 0 && (tracksBlocks(table) || table.Engine == "ReplacingMergeTree" && len(table.EngineArgs) > 0)
}

// redelivery is the mending of one table.
type redelivery struct {
	*courier
	*comparison
	// sent counts the rows that were delivered again, and orphans those that are missing along with their partitions.
	sent, orphans int64
	// mending tells this one from any other.
	mending string
}

// Redeliver implements sinks.Courier.
func (c *courier) Redeliver(ctx context.Context, table string, history sinks.History, blocks sinks.Blocks) (found sinks.Finding, err error) {
	r := &redelivery{courier: c, mending: rand.Text()}
	err = retry.Do(ctx, storeName, func() (err error) {
		if r.comparison, err = c.store.newComparison(ctx, table, history, time.Now()); err == nil {
			found, err = r.judge(ctx)
			found.Seen = r.seen()
		}
		return err
	})
	if err != nil || found.Verdict != sinks.Shaken {
		return found, err
	}
	if err = blocks(func(b sinks.Block) error { return r.resend(ctx, b.(*Block)) }); refusal(err) {
		found.Verdict, found.Cause = sinks.Doubtful, "ClickHouse may have lost its newest inserts, and does not take them again: "+err.Error()
		return found, nil
	} else if err != nil {
		return found, err
	}
	for giveUp := time.Now().Add(othersPatience); ; {
		var after *comparison
		err = retry.Do(ctx, storeName, func() (err error) {
			after, err = c.store.newComparison(ctx, table, history, time.Now())
			return err
		})
		if err != nil {
			return found, err
		}
		found = sinks.Finding{Verdict: sinks.Shaken, Seen: after.seen(), Redelivered: r.sent}
		switch short := !takesRepeats(r.table) && after.short(); {
		case r.orphans > 0:
			found.Verdict, found.Missing, found.Cause = sinks.Doubtful, r.orphans, "their partitions have gone, by DROP PARTITION or an accident"
		case short && time.Now().After(giveUp):
			found.Verdict, found.Missing, found.Cause = sinks.Lost, after.expected()-after.now.Rows, lostInserts
		case short:
			if err := retry.Sleep(ctx, othersPoll); err != nil {
				return found, err
			}
			continue
		}
		return found, nil
	}
}

func (r *redelivery) resend(ctx context.Context, b *Block) error {
	token := b.header.ID.token()
	how, whole := attempt{token: token}, b.Rows()
	b.guarded = true
	var landed int
	// Where the table has got a view since, it still does not know a block of a joint insert by the block's token.
	if takesRepeats(r.table) && b.header.Insert.Tracked || b.header.Insert.Lane != "" {
		err := retry.Do(ctx, storeName, func() (err error) {
			landed, err = r.rowsOf(ctx, b)
			return err
		})
		if err != nil || landed >= whole || landed > 0 && !takesRepeats(r.table) {
			return err
		}
	}
	if takesRepeats(r.table) {
		if tracksBlocks(r.table) != b.header.Insert.Tracked {
			return nil
		}
		// An interrupted mending comes to the same token, unless it has got further.
		if how.token = fmt.Sprintf("%s-again-%d-%d", token, r.history.Latest.Millis, landed); b.header.Insert.Tracked {
			how.lacking = r.table
		}
		if err := retry.Do(ctx, storeName, func() error { return r.narrow(ctx, b) }); err != nil || b.Rows() == 0 {
			return err
		}
	}
	// An earlier owner may be mending the table too, under another token.
	if r.sent += int64(b.Rows()); how.lacking != nil {
		if err := r.succeed(ctx); err != nil {
			return err
		}
	}
	return retry.Do(ctx, storeName, func() error { return r.mend(ctx, b, how, r.mending) })
}

// mend makes one attempt to send a block that its table may have lost. An insert goes by how, and a merge by mending.
func (c *courier) mend(ctx context.Context, b *Block, how attempt, mending string) error {
	if b.header.Insert.Merge != nil {
		return c.merge(ctx, b, mending)
	}
	return c.insert(ctx, func(deadline time.Time) error {
		return lateness(b.send(ctx, c.client, b.header.ID.token(), how, deadline))
	})
}

// narrow leaves a block with the rows that the table lacks by accident. It leaves out those that have expired,
// and those of a partition with no older rows, which may have been dropped since.
func (r *redelivery) narrow(ctx context.Context, b *Block) error {
	if !r.now.Partitioned && !r.expires() {
		return nil
	}
	wanted, placed := []string{"1"}, "1"
	for _, expired := range expiries(r.table.TTL) {
		wanted = append(wanted, "NOT ifNull("+expired+", 0)")
	}
	if partition := "toString(tuple(" + r.table.PartitionKey + "))"; r.now.Partitioned {
		among := fmt.Sprintf("%[1]s IN (SELECT %[1]s FROM %[2]s WHERE ", partition, r.table.Name.SQL())
		if placed = among + "_part_offset = 0)"; b.header.Insert.Tracked {
			// The first row of most parts will do. One that is not sorted by arrival may have older rows behind a newer one.
			placed = fmt.Sprintf("%[1]s%[2]s < %[3]s AND (_part_offset = 0 OR _part IN (SELECT _part FROM %[4]s WHERE _part_offset = 0 AND %[2]s >= %[3]s)))",
				among, blockColumn, b.header.ID.sql(), r.table.Name.SQL())
			wanted = append(wanted, fmt.Sprintf("NOT %s%s = %s)", among, blockColumn, b.header.ID.sql()))
		}
	}
	set, err := b.unpack()
	if err != nil {
		return err
	}
	var kept []int32
	orphans := int64(0)
	for chunk := range slices.Chunk(set.all(), queriedRows) {
		source, sourceErr := set.source(chunk)
		found, err := clickhouse.Value[struct {
			Kept   []int32
			Wanted int64
		}](ctx, r.courier.client, fmt.Sprintf(
			"SELECT CAST((groupArrayIf(%s, %s), count()), 'Tuple(kept Array(Int32), wanted Int64)') FROM (%s) WHERE %s",
			numberColumn, placed, rowsOf(r.table, b.header.Insert, source, numberColumn), strings.Join(wanted, " AND ")))
		if err := cmp.Or(sourceErr, err); err != nil {
			return err
		}
		kept, orphans = append(kept, found.Kept...), orphans+found.Wanted-int64(len(found.Kept))
	}
	slices.Sort(kept)
	set.keep(kept)
	r.orphans += orphans
	return nil
}
