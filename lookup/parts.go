package lookup

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"streamer/internal/clickhouse"
)

// part is a part of a MergeTree table, which holds the inserts that have these block numbers in one partition.
type part struct {
	clickhouse.PartRows
	partition   string
	first, last int64
	mutation    int64
}

// parts is a table at one time. Comparing two tells which rows may be new, without any help from the table's writers.
type parts struct {
	uuid string
	all  []part // by partition and block
	rows int64
}

// parseParts reads names such as 202601_3_7_1, which ends in the number of a mutation if there has been one.
func parseParts(uuid string, listed []clickhouse.PartRows) (*parts, bool) {
	p := &parts{uuid: uuid}
	for _, named := range listed {
		fields := strings.Split(named.Name, "_")
		var numbers [4]int64
		if len(fields) < 4 || len(fields) > 5 {
			return nil, false
		}
		for i, field := range fields[1:] {
			var err error
			if numbers[i], err = strconv.ParseInt(field, 10, 64); err != nil {
				return nil, false
			}
		}
		p.all, p.rows = append(p.all, part{named, fields[0], numbers[0], numbers[1], numbers[3]}), p.rows+named.Rows
	}
	slices.SortFunc(p.all, func(a, b part) int {
		return cmp.Or(strings.Compare(a.partition, b.partition), cmp.Compare(a.first, b.first))
	})
	return p, uuid != ""
}

// since returns the parts that hold nothing new, and how many rows the others have. It fails if anything but inserts
// and merges has happened, as rows may then have gone without a trace.
func (p *parts) since(before *parts) (unchanged []string, newRows int64, ok bool) {
	if before == nil || before.uuid != p.uuid {
		return nil, 0, false
	}
	left := before.all
	for _, now := range p.all {
		next, mutation, merged := now.first, int64(0), false
		for len(left) > 0 && left[0].partition == now.partition && left[0].first >= now.first && left[0].last <= now.last {
			if left[0].Name == now.Name && left[0].Rows != now.Rows {
				return nil, 0, false
			}
			if left[0].first == next {
				next = left[0].last + 1
			}
			left, mutation, merged = left[1:], max(mutation, left[0].mutation), true
		}
		switch {
		case merged && now.mutation != mutation:
			return nil, 0, false
		case next > now.last:
			unchanged = append(unchanged, now.Name)
		default:
			newRows += now.Rows
		}
	}
	return unchanged, newRows, len(left) == 0
}
