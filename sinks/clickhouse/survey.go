package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"streamer/internal/clickhouse"
)

// survey is what the server's system tables say of a table at one moment. Taking one reads none of its rows.
type survey struct {
	Name, Engine, UUID string // all empty if it is missing; Name is that of the table which holds the rows
	Rows               int64  // with those that a DELETE has only masked so far
	Partitioned        bool
	// Now, the start of the server and the table's last ALTER, in Unix seconds.
	Now, Started, Altered int64

	// blind is true if the user may not read the rest.
	blind bool
	Parts []dataPart
	// Mutation and Deletion are one more than the numbers of the last mutation, and of the last that deletes; or 0.
	// TRUNCATE clears the list of mutations, and DROP PARTITION does not.
	Mutation, Deletion int64
}

// dataPart holds the inserts with the numbers from First to Last. A TTL removes its rows from Earliest to Latest.
type dataPart struct {
	Partition                     string
	First, Last, Earliest, Latest int64
}

// A survey is taken often, and each function costs the server about as much as the reading. So Go computes what it can.
const (
	surveyQuery = `SELECT name, engine, uuid, data_paths, total_rows, partition_key, toInt64(now()) AS now, uptime() AS uptime,
		toInt64(metadata_modification_time) AS altered%[3]s
	FROM system.tables WHERE database = %[1]s AND name IN (%[2]s)`
	partsQuery = `,
	(SELECT groupArray(CAST((table, partition_id, min_block_number, max_block_number, delete_ttl_info_min, delete_ttl_info_max),
		'Tuple(table String, partition String, first Int64, last Int64, earliest Int64, latest Int64)'))
		FROM system.parts WHERE database = %[1]s AND table IN (%[2]s) AND active AND rows > 0) AS parts,
	(SELECT groupArray(CAST((table, extract(mutation_id, '[0-9]+'), match(command, 'DELETE|_row_exists|MATERIALIZE TTL')),
		'Tuple(table String, number Int64, deletes Bool)'))
		FROM system.mutations WHERE database = %[1]s AND table IN (%[2]s)) AS mutations`
)

// surveyRow is a row of surveyQuery. It has the parts and mutations of both tables that were asked for.
type surveyRow struct {
	clickhouse.StoredAs
	Name, Engine         string
	Rows                 int64  `json:"total_rows"`
	PartitionKey         string `json:"partition_key"`
	Now, Uptime, Altered int64
	Parts                []struct {
		Table string
		dataPart
	}
	Mutations []struct {
		Table   string
		Number  int64
		Deletes bool
	}
}

func (r *surveyRow) survey() *survey {
	v := &survey{
		Name: r.Name, Engine: r.Engine, UUID: r.ID(), Rows: r.Rows, Partitioned: r.PartitionKey != "" && r.PartitionKey != "tuple()",
		Now: r.Now, Started: r.Now - r.Uptime, Altered: r.Altered,
	}
	for _, p := range r.Parts {
		if p.Table == r.Name {
			v.Parts = append(v.Parts, p.dataPart)
		}
	}
	for _, m := range r.Mutations {
		if m.Table != r.Name {
			continue
		}
		if v.Mutation = max(v.Mutation, m.Number+1); m.Deletes {
			v.Deletion = max(v.Deletion, m.Number+1)
		}
	}
	return v
}

// surveyor takes the surveys of one table, and shares them among a process's shards.
type surveyor struct {
	client *clickhouse.Client
	name   clickhouse.Name

	mu    sync.Mutex // guards the rest, and is held while the server is asked
	last  *survey
	began time.Time
	blind bool
}

func (s *store) surveyor(table string) *surveyor {
	found, _ := s.surveyors.LoadOrStore(table, &surveyor{client: s.client, name: clickhouse.ParseName(table)})
	return found.(*surveyor)
}

// since returns a survey that began after some time.
func (s *surveyor) since(ctx context.Context, at time.Time) (*survey, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.began.After(at) {
		return s.last, nil
	}
	began := time.Now()
	found, err := s.ask(ctx)
	if clickhouse.Is(err, "ACCESS_DENIED") && !s.blind {
		s.blind = true
		found, err = s.ask(ctx)
	}
	if err == nil {
		s.last, s.began = found, began
	}
	return found, err
}

func (s *surveyor) ask(ctx context.Context) (*survey, error) {
	database, details := s.name.DatabaseSQL(), ""
	names := clickhouse.QuoteString(s.name.Table) + ", " + clickhouse.QuoteString(s.name.Table+clickhouse.InnerSuffix)
	if !s.blind {
		details = fmt.Sprintf(partsQuery, database, names)
	}
	rows, err := clickhouse.Records[surveyRow](ctx, s.client, fmt.Sprintf(surveyQuery, database, names, details))
	if rows = slices.DeleteFunc(rows, func(r surveyRow) bool { return r.Engine == "View" }); len(rows) == 0 {
		return &survey{}, err
	}
	stored := slices.MinFunc(rows, func(a, b surveyRow) int { return strings.Compare(a.Name, b.Name) })
	v := stored.survey()
	v.blind = s.blind
	return v, err
}

// sighting is as much of a survey as a checkpoint keeps. Merges change none of it, but for Rows where an engine folds them.
type sighting struct {
	Table    string `json:"table"`
	UUID     string `json:"uuid"`
	Rows     int64  `json:"rows"`
	Started  int64  `json:"started"`
	Altered  int64  `json:"altered"`
	Mutation int64  `json:"mutation,omitempty"`
	// Insert is the number of the newest, which is in Partition. Covered is how many numbers the parts there cover.
	Insert    int64  `json:"insert"`
	Partition string `json:"partition,omitempty"`
	Covered   int64  `json:"covered"`
	// Roots sums the partitions' first numbers, so it changes when one of them goes.
	Roots int64 `json:"roots"`
	// A TTL removes that partition's rows from Earliest to Latest.
	Earliest int64 `json:"earliest,omitempty"`
	Latest   int64 `json:"latest,omitempty"`
}

func (v *survey) sighting(table string) sighting {
	s := sighting{Table: table, UUID: v.UUID, Rows: v.Rows, Started: v.Started, Altered: v.Altered, Mutation: v.Mutation}
	for _, p := range v.Parts {
		if p.Last > s.Insert || s.Partition == "" {
			s.Insert, s.Partition, s.Earliest = p.Last, p.Partition, p.Earliest
		}
	}
	for _, p := range v.Parts {
		if p.Partition == s.Partition {
			s.Earliest, s.Latest = min(s.Earliest, p.Earliest), max(s.Latest, p.Latest)
		}
	}
	s.Covered, s.Roots = v.covered(s.Partition, 0, s.Insert), v.roots(s.Insert)
	return s
}

// covered counts the numbers in a closed range that the parts of a partition cover.
func (v *survey) covered(partition string, from, to int64) (numbers int64) {
	for _, p := range v.Parts {
		if p.Partition == partition {
			numbers += max(min(p.Last, to)-max(p.First, from)+1, 0)
		}
	}
	return numbers
}

// roots sums the first numbers of the partitions that began no later than some insert.
func (v *survey) roots(insert int64) (sum int64) {
	first := map[string]int64{}
	for _, p := range v.Parts {
		if known, ok := first[p.Partition]; p.First <= insert && (!ok || p.First < known) {
			first[p.Partition] = p.First
		}
	}
	for _, number := range first {
		sum += number
	}
	return sum
}

// keepsEveryRow reports whether merges leave the number of rows as it is.
func (v *survey) keepsEveryRow() bool {
	return v.Engine == "MergeTree" || v.Engine == "ReplicatedMergeTree" || v.Engine == "SharedMergeTree"
}

// cancelsRows reports whether a merge may leave nothing of its parts.
func (v *survey) cancelsRows() bool {
	return strings.Contains(v.Engine, "Collapsing") || strings.Contains(v.Engine, "Summing")
}
