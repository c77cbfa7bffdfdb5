package debezium

import (
	"testing"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
)

func stampOf(t *testing.T, traits Trait, produced int64, source string) Stamp {
	return AppendStamp(nil, traits, produced, batchtest.Rows(t, SourcePorts, "{"+source+"}").Columns)
}

func TestPlacesGiveOrderAndVersions(t *testing.T) {
	for connector, sources := range map[string][]string{
		"postgresql": {`"lsn":255`, `"lsn":256`, `"lsn":9223372036854775807`},
		"mysql": {`"file":"bin.000009","pos":900,"row":3`, `"file":"bin.000009","pos":4294967296,"row":0`,
			`"file":"bin.000010","pos":4,"row":0`},
		"sqlserver": {
			`"commit_lsn":"00000027:00000758:0005"`,
			`"commit_lsn":"00000027:00000ac0:0007","change_lsn":"00000027:00000100:0002","event_serial_no":2`,
			`"commit_lsn":"00000028:00000010:0001","change_lsn":"00000027:00000001:0002","event_serial_no":1`,
		},
		"oracle": {`"scn":"999"`, `"scn":"1000"`},
	} {
		for i := 1; i < len(sources); i++ {
			older, newer := stampOf(t, 0, 2, `"ts_ms":5,`+sources[i-1]), stampOf(t, 0, 1, `"ts_ms":5,`+sources[i])
			if !older.Repeats(newer) || newer.Repeats(older) || newer.Repeats(newer) || !older.Precedes(newer) || newer.Precedes(older) {
				t.Errorf("%s: %s is not before %s", connector, sources[i-1], sources[i])
			}
			meta := batch.Meta{Version: newer.Version()}
			if at, _ := meta.RecordTime(); !older.Version().Less(meta.Version) ||
				meta.Derived() || at.UnixMilli() != 5 || uint16(meta.Version.Lo) != 0 {
				t.Errorf("%s: %s has the version %v, after %v", connector, sources[i], meta.Version, older.Version())
			}
		}
	}
}

func TestALowerPlaceIsNotAlwaysARepeat(t *testing.T) {
	const binlog = `"server_id":1,"file":"bin.000009","pos":900,"row":5,"ts_ms":1000`
	for name, c := range map[string]struct{ last, next Stamp }{
		"failover":               {stampOf(t, 0, 1, binlog), stampOf(t, 0, 2, `"server_id":2,"file":"bin.000001","pos":4,"ts_ms":2000`)},
		"log made anew":          {stampOf(t, 0, 1, binlog), stampOf(t, 0, 2, `"server_id":1,"file":"bin.000001","pos":4,"ts_ms":9000000`)},
		"compressed transaction": {stampOf(t, 0, 1, binlog), stampOf(t, 0, 2, `"server_id":1,"file":"bin.000009","pos":900,"row":0,"ts_ms":1000`)},
		"new snapshot":           {stampOf(t, 0, 1, `"lsn":900,"ts_ms":1000`), stampOf(t, Snapshot, 2, `"lsn":5,"ts_ms":1001`)},
		"incremental snapshot":   {stampOf(t, 0, 1, `"lsn":900,"ts_ms":1000`), stampOf(t, Snapshot, 2, `"ts_ms":999`)},
		"open during a snapshot": {stampOf(t, Snapshot, 1, `"lsn":900,"ts_ms":1000`), stampOf(t, 0, 2, `"lsn":890,"ts_ms":990`)},
	} {
		if c.next.Repeats(c.last) {
			t.Errorf("%s: the event counts as a repeat", name)
		}
	}
}

func TestATruncateDuringALongSnapshotRemovesItsRows(t *testing.T) {
	row, truncate := stampOf(t, Snapshot, 1, `"lsn":10,"ts_ms":9000000`), stampOf(t, Truncate, 2, `"lsn":20,"ts_ms":1000`)
	if !row.Precedes(truncate) {
		t.Error("the snapshot's row survives")
	}
}
