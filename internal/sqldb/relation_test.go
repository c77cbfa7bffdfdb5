package sqldb

import (
	"testing"
	"time"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
)

func TestTimestampThatMayMeanTwoTimesIsRefused(t *testing.T) {
	since := batchtest.Rows(t, batchtest.Ports(t, "at timestamp"), `{"at":"2020-07-17T16:00:22Z"}`).Columns[0]
	for _, c := range []struct {
		condition string
		zone      *time.Location
		refused   bool
	}{
		{"changed > $$SINCE", berlin, false},
		{"GREATEST(changed, made) > $$SINCE", berlin, true},
		{"GREATEST(changed, made) > $$SINCE", time.UTC, false},
		{"GREATEST(changed, made) > CONVERT_TZ($$SINCE, 'Europe/Berlin', 'UTC')", berlin, false},
	} {
		r := &Relation{DB: &DB{dialect: mySQL}, query: "SELECT changed FROM t WHERE " + c.condition, zone: c.zone,
			columns: []column{{"changed", typed(batch.Timestamp, zoned)}}}
		if _, err := r.bound(r.statement(), func(string) *batch.Column { return since }); (err != nil) != c.refused {
			t.Errorf("%s in %s: got %v", c.condition, c.zone, err)
		}
	}
}
