package clickhouse

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"streamer/internal/clickhouse"
	"streamer/sinks"
)

// ClickHouse numbers a table's inserts, and a part's name has the numbers that it holds. Merges keep them. So a number
// that was covered and no longer is means that rows have gone, and what remains is to find out whether that was meant.

// restartSlack is how far two readings of the server's start may differ, in seconds.
const restartSlack = 1

// Compare implements sinks.Store.
func (s *store) Compare(ctx context.Context, table string, history sinks.History, since time.Time) (sinks.Finding, error) {
	first, err := s.newComparison(ctx, table, history, since)
	if err != nil {
		return sinks.Finding{}, err
	}
	found, err := first.conclude(ctx)
	if err != nil || found.Verdict <= sinks.Edited {
		return found, err
	}
	// Replicas that cannot be brought up to date leave the doubt.
	synced := found.Emptied && first.table != nil && strings.HasPrefix(first.table.Engine, "Replicated") && s.client.SyncAll(ctx, first.table) == nil
	// A survey is not one snapshot: it may have missed the mutation whose effect it has seen.
	second, err := s.newComparison(ctx, table, history, time.Now())
	if err != nil {
		return sinks.Finding{}, err
	}
	second.synced = synced
	return second.conclude(ctx)
}

func (c *comparison) conclude(ctx context.Context) (sinks.Finding, error) {
	found, err := c.judge(ctx)
	if c.history.Rows == 0 && found.Verdict > sinks.Edited {
		found = edited // what has gone is not the shard's
	}
	found.Seen, found.Same, found.Thinned = c.seen(), c.same(), c.now.Deletion > 0
	return found, err
}

// comparison is one table's survey beside its history.
type comparison struct {
	client          *clickhouse.Client
	name            clickhouse.Name // of the table that holds the rows
	now             *survey
	current         sighting
	settled, latest sighting
	history         sinks.History
	// table is read only once something seems amiss.
	table *clickhouse.Table
	// synced is true if every replica had caught up before the survey.
	synced bool
}

func (s *store) newComparison(ctx context.Context, table string, history sinks.History, since time.Time) (*comparison, error) {
	now, err := s.surveyor(table).since(ctx, since)
	if err != nil {
		return nil, err
	}
	c := &comparison{client: s.client, name: clickhouse.ParseName(table), now: now, current: now.sighting(table), history: history}
	if c.name.Table = now.Name; history.Latest.Seen == nil {
		return c, nil
	}
	if err := json.Unmarshal(history.Settled.Seen, &c.settled); err != nil {
		return nil, err
	}
	return c, json.Unmarshal(history.Latest.Seen, &c.latest)
}

func (c *comparison) seen() json.RawMessage {
	current := c.current
	if !c.restarted() {
		current.Started = c.latest.Started // so that a table at rest looks the same each time
	}
	text, _ := json.Marshal(current) // it holds nothing that can fail
	return text
}

func (c *comparison) same() bool { return c.now.UUID != "" && c.now.UUID == c.latest.UUID }

func (c *comparison) restarted() bool {
	return max(c.now.Started-c.latest.Started, c.latest.Started-c.now.Started) > restartSlack
}

// since counts the rows that the shard has delivered after the latest sighting.
func (c *comparison) since() int64 { return c.history.Rows - c.history.Latest.Rows }

// expected is the least that the table has, unless rows have been folded or removed.
func (c *comparison) expected() int64 { return c.latest.Rows + c.since() }

func (c *comparison) short() bool { return c.now.keepsEveryRow() && c.now.Rows < c.expected() }

// stalled reports whether the inserts since the latest sighting have left no part.
func (c *comparison) stalled() bool {
	return c.since() > 0 && !c.now.blind && c.current.Insert <= c.latest.Insert
}

func (c *comparison) left(of sighting) int64 { return c.now.covered(of.Partition, 0, of.Insert) }

// emptied reports whether nothing is left of the table, or of its newest partition.
func (c *comparison) emptied() bool {
	return c.now.Rows == 0 && c.expected() > 0 || !c.now.blind && c.latest.Covered > 0 && c.left(c.latest) == 0
}

func (c *comparison) finding(verdict sinks.Verdict, cause string) sinks.Finding {
	found := sinks.Finding{Verdict: verdict, Cause: cause, Emptied: c.emptied()}
	if c.short() {
		found.Missing = c.expected() - c.now.Rows
	}
	return found
}

var (
	intact, edited = sinks.Finding{Verdict: sinks.Intact}, sinks.Finding{Verdict: sinks.Edited}
	dropped        = sinks.Finding{Verdict: sinks.Lost, Cause: "it has been dropped", Emptied: true}
)

func (c *comparison) judge(ctx context.Context) (found sinks.Finding, err error) {
	now, latest := c.now, c.latest
	switch {
	case c.history.Latest.Seen == nil:
		return c.judgeUnseen(ctx)
	case latest.Table != c.current.Table && !c.same():
		return edited, nil
	case now.Name == "" && c.expected() > 0:
		return dropped, nil
	case !strings.HasSuffix(now.Engine, "MergeTree") && latest.Rows == 0, now.UUID != latest.UUID && c.expected() == 0:
		return edited, nil
	}
	moved := now.UUID != latest.UUID || now.Mutation > latest.Mutation || c.restarted()
	thinned := !now.blind && (c.left(latest) < latest.Covered || now.roots(latest.Insert) != latest.Roots)
	if !moved && !thinned && !c.short() && !c.stalled() && !c.emptied() {
		return intact, nil
	}
	if c.table, err = c.client.Table(ctx, c.name.String()); c.table == nil {
		return dropped, err
	}
	if now.UUID != latest.UUID {
		return c.judgeStranger(ctx)
	}
	if found = c.judgeParts(); found.Verdict != sinks.Lost && found.Verdict != sinks.Shaken {
		return found, nil
	}
	detached, err := clickhouse.Value[int](ctx, c.client, fmt.Sprintf(
		"SELECT count() FROM system.detached_parts WHERE database = %s AND table = %s AND reason = '' AND max_block_number > %d",
		c.name.DatabaseSQL(), clickhouse.QuoteString(c.name.Table), c.settled.Insert))
	if detached > 0 && (thinned || c.stalled() || c.short()) {
		return c.finding(sinks.Doubtful, "some of its parts are detached"), nil
	} else if clickhouse.Is(err, "ACCESS_DENIED") {
		err = nil
	}
	return found, err
}

// judgeUnseen judges a table that has no mark yet. It can tell only whether all rows are gone for no good reason.
func (c *comparison) judgeUnseen(ctx context.Context) (found sinks.Finding, err error) {
	now, found := c.now, edited
	if c.history.Rows == 0 || now.Rows > 0 || !strings.HasSuffix(now.Engine, "MergeTree") ||
		now.Partitioned || now.Deletion > 0 || now.cancelsRows() {
		return found, nil
	}
	c.table, err = c.client.Table(ctx, c.name.String())
	found.Emptied = c.table != nil && c.unreadable() == "" && !c.expires()
	return found, err
}

// judgeStranger judges another table under the same name. One that the rows were copied to is as good as the first.
func (c *comparison) judgeStranger(ctx context.Context) (sinks.Finding, error) {
	found := c.finding(sinks.Lost, "another table has taken its place")
	if found.Emptied = c.now.Rows == 0; c.short() || !tracksBlocks(c.table) || c.history.LastBlock == "" {
		return found, nil
	}
	copied, err := clickhouse.Value[int64](ctx, c.client, fmt.Sprintf("SELECT count() FROM %s WHERE %s = toUInt128(%s)",
		c.table.Name.SQL(), blockColumn, clickhouse.QuoteString(c.history.LastBlock)))
	if copied > 0 {
		return edited, err
	}
	return found, err
}

func (c *comparison) judgeParts() sinks.Finding {
	now, latest := c.now, c.latest
	if reason := c.unreadable(); reason != "" {
		if c.synced && now.Rows == 0 && c.emptied() && !now.blind && !now.Partitioned && !c.expires() && now.Deletion == 0 && !now.cancelsRows() {
			return c.finding(sinks.Lost, "it has been truncated")
		}
		if c.emptied() && !c.expires() && now.Deletion == 0 || c.restarted() && now.blind && c.countable() && c.short() {
			return c.finding(sinks.Doubtful, "rows have gone, and streamer cannot see why, as "+reason)
		}
		return edited
	}
	// Parts that have come and gone between two sightings may have been emptied by a TTL or a merge.
	vanished := c.stalled() && !c.expires() && !now.cancelsRows() && now.Deletion <= latest.Mutation
	lacking := c.lacks(latest) || vanished
	switch regrouped := now.Partitioned && (now.roots(latest.Insert) != latest.Roots || c.short() && !c.expires() && !tracksBlocks(c.table)); {
	case now.Mutation > latest.Mutation && !lacking && c.restarted() && c.short() && c.history.LastCommit > c.history.Settled.Commit:
		return c.finding(sinks.Doubtful, "rows have been deleted from it and ClickHouse has restarted, which may have cost the newest too")
	case now.Mutation > latest.Mutation && !lacking:
		return edited
	case lacking && now.cancelsRows():
		return c.finding(sinks.Doubtful, "some of its parts have gone, by an accident or as its rows have cancelled each other out")
	case lacking && now.Partitioned && c.emptied():
		return c.finding(sinks.Doubtful, "its newest partition has gone, by DROP PARTITION, TRUNCATE or an accident")
	case lacking && c.emptied() && !c.restarted():
		return c.finding(sinks.Lost, "it has been truncated")
	case c.lacks(c.settled) && (!now.Partitioned || c.left(c.settled) > 0), c.restarted() && c.countable() && now.Rows < c.settled.Rows:
		return c.finding(sinks.Lost, "it is as it was some time ago, or has lost parts")
	case regrouped && !lacking && !c.restarted():
		return edited
	case regrouped && !tracksBlocks(c.table) && !c.expires():
		return c.finding(sinks.Doubtful, "a partition has gone, by DROP PARTITION or an accident")
	}
	return c.judgeRecent(lacking)
}

// judgeRecent judges a table that has all that it had at the settled sighting.
func (c *comparison) judgeRecent(lacking bool) sinks.Finding {
	short := c.countable() && c.short()
	gaps := c.now.covered(c.current.Partition, c.latest.Insert+1, c.current.Insert) < c.current.Insert-c.latest.Insert
	lacking = lacking || short && (gaps || c.restarted())
	unmutated := c.now.Mutation <= c.latest.Mutation
	// Where rows may also have gone on purpose, the blocks themselves must tell.
	fewer := c.short() && !c.countable() && c.now.Deletion == 0 && !c.expiring()
	switch {
	case unmutated && takesRepeats(c.table) && (lacking || fewer || c.restarted() || c.stalled() && !c.expiring()):
		if !lacking {
			return sinks.Finding{Verdict: sinks.Shaken, Emptied: c.emptied()}
		}
		return c.finding(sinks.Shaken, lostInserts)
	case unmutated && lacking && c.countable() && !c.restarted() && c.remembersTokens():
		return c.finding(sinks.Shaken, lostInserts)
	case lacking && c.now.Partitioned && !c.lacks(c.latest):
		return c.finding(sinks.Doubtful, "its newest rows have gone, by DROP PARTITION or an accident")
	case lacking:
		return c.finding(sinks.Lost, lostInserts)
	case short:
		return c.finding(sinks.Doubtful, "it has fewer rows than it had, by OPTIMIZE DEDUPLICATE or an accident")
	}
	return intact
}

const lostInserts = "ClickHouse has lost inserts that it had acknowledged"

// unreadable says why the table's parts prove nothing, if that is so.
func (c *comparison) unreadable() string {
	switch {
	case c.now.blind:
		return "its user may not read system.parts and system.mutations"
	case c.table.Replicated():
		return "this replica may only be behind the others"
	}
	return ""
}

// ttlPicksRows matches a TTL for which the server does not say when a part expires.
var ttlPicksRows = regexp.MustCompile(` (WHERE|GROUP BY) `)

// lacks reports whether inserts that a sighting has seen are gone, and neither a DELETE nor a TTL explains it.
func (c *comparison) lacks(seen sighting) bool {
	left := c.left(seen)
	switch {
	case left >= seen.Covered || c.now.Deletion > seen.Insert:
		return false
	case c.now.Deletion > 0 && c.now.covered(seen.Partition, seen.Insert, seen.Insert) > 0:
		return false // a merge has dropped what an older DELETE had masked
	case !c.expires():
		return true
	case c.now.Altered != seen.Altered || ttlPicksRows.MatchString(c.table.TTL):
		return false
	}
	return c.now.Now < seen.Earliest || left == 0 && c.now.Now < seen.Latest
}

func (c *comparison) expires() bool {
	return c.table.TTL != "" && slices.ContainsFunc(clickhouse.SplitList(c.table.TTL), deletesRows)
}

// expiring reports whether the table's TTL may have begun to remove rows.
func (c *comparison) expiring() bool {
	due := func(p dataPart) bool { return p.Earliest <= c.now.Now }
	return c.expires() && (c.latest.Earliest <= c.now.Now || slices.ContainsFunc(c.now.Parts, due))
}

// countable reports whether only an accident leaves the table with fewer rows.
func (c *comparison) countable() bool {
	return c.now.keepsEveryRow() && !c.now.Partitioned && !c.expires() && c.now.Deletion == 0
}

// remembersTokens reports whether the table and its views would know each block since the settled sighting by its token.
func (c *comparison) remembersTokens() bool {
	inserts := max(c.latest.Insert, c.current.Insert) - c.settled.Insert + c.history.LastCommit - c.history.Settled.Commit
	return !slices.ContainsFunc(c.table.Fed(), func(fed *clickhouse.Table) bool {
		return fed.Replicated() || mayHaveForgotten(fed, inserts, 0)
	})
}
