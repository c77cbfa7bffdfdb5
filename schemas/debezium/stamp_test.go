package debezium

import (
	"encoding/hex"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
)

func stampOf(t *testing.T, traits Trait, produced int64, source string) Stamp {
	return AppendStamp(nil, traits, Record{Offset: produced, Produced: produced}, batchtest.Rows(t, SourcePorts, "{"+source+"}").Columns)
}

// repeats asks about an event that comes next in its partition.
func repeats(s, last Stamp) bool {
	e, l := s.event(), last.event()
	e.Offset, e.Produced = l.Offset+1, max(e.Produced, l.Produced)
	return e.append(nil).Outdated(last)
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
			if !repeats(older, newer) || repeats(newer, older) || repeats(newer, newer) || !older.Precedes(newer) || newer.Precedes(older) {
				t.Errorf("%s: %s is not before %s", connector, sources[i-1], sources[i])
			}
			meta := batch.Meta{Version: newer.VersionOr(batch.Int128{})}
			if at, _ := meta.RecordTime(); !older.VersionOr(batch.Int128{}).Less(meta.Version) ||
				meta.Derived() || at.UnixMilli() != 5 || uint16(meta.Version.Lo) != 0 {
				t.Errorf("%s: %s has the version %v, after %v", connector, sources[i], meta.Version, older.VersionOr(batch.Int128{}))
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
		if repeats(c.next, c.last) {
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

func TestOnlyAProvenRepeatIsDropped(t *testing.T) {
	const sqlServer = `"commit_lsn":"00000027:00000758:0005","change_lsn":`
	for name, c := range map[string]struct {
		first, second string
		// proven says that first is known for a repeat when it comes again.
		proven bool
	}{
		"insert that waited for a delete": {`"lsn":488,"sequence":"[\"300\",\"488\"]"`, `"lsn":424,"sequence":"[\"600\",\"424\"]"`, true},
		"the same with no sequence":       {`"lsn":488,"txId":7`, `"lsn":424,"txId":8`, false},
		"one transaction":                 {`"lsn":344,"sequence":"[\"300\",\"344\"]"`, `"lsn":488,"sequence":"[\"300\",\"488\"]"`, true},
		"restart within a transaction": {
			`"txId":7,"lsn":400,"sequence":"[\"350\",\"400\"]"`, `"txId":7,"lsn":410,"sequence":"[\"300\",\"410\"]"`, true},
		"first transaction of a slot": {
			`"txId":7,"lsn":488,"sequence":"[null,\"488\"]"`, `"txId":8,"lsn":424,"sequence":"[\"600\",\"424\"]"`, false},
		"another replica": {`"server_id":1,"gtid":"a-b:7","file":"bin.9","pos":9`,
			`"server_id":1,"gtid":"a-b:8","file":"bin.2","pos":4`, true},
		"another MariaDB replica": {`"server_id":1,"gtid":"0-1-9","file":"bin.9","pos":9`,
			`"server_id":1,"gtid":"0-1-10","file":"bin.2","pos":4`, true},
		"within a transaction":     {`"server_id":1,"gtid":"a:7","file":"bin.9","pos":9`, `"server_id":1,"gtid":"a:7","file":"bin.2","pos":4`, false},
		"failover within a second": {`"server_id":1,"file":"bin.9","pos":9`, `"server_id":2,"file":"bin.2","pos":4`, false},
		"order of commands":        {sqlServer + `"00000027:00000700:0009"`, sqlServer + `"00000027:00000700:0002"`, false},
		"Oracle's commits":         {`"scn":"488","commit_scn":"500"`, `"scn":"424","commit_scn":"600"`, true},
	} {
		first, second := stampOf(t, 0, 1, `"ts_ms":5000,`+c.first), stampOf(t, 0, 2, `"ts_ms":5000,`+c.second)
		if repeats(second, first) {
			t.Errorf("%s: the change counts as a repeat", name)
		}
		if got := repeats(first, second); got != c.proven {
			t.Errorf("%s: that the repeat is known is %v", name, got)
		}
	}
}

func TestARestoredDatabaseStartsANewLog(t *testing.T) {
	for _, places := range [][2]string{
		{`"lsn":900,"sequence":"[\"800\",\"900\"]"`, `"lsn":20,"sequence":"[\"10\",\"20\"]"`},
		{`"server_id":1,"gtid":"a:9","file":"bin.9","pos":9`, `"server_id":1,"gtid":"a:1","file":"bin.1","pos":4`},
		{`"commit_lsn":"00000027:00000758:0005"`, `"commit_lsn":"00000001:00000001:0001"`},
		{`"scn":"900","commit_scn":"901"`, `"scn":"5","commit_scn":"6"`},
	} {
		old, restored := stampOf(t, 0, 1, `"ts_ms":5000,`+places[0]), stampOf(t, 0, 2, `"ts_ms":6000,`+places[1])
		if repeats(restored, old) || restored.Precedes(old) || !old.Precedes(restored) {
			t.Errorf("%s is not after %s", places[1], places[0])
		}
	}
}

func TestEventsOutOfTurnGoByTheLog(t *testing.T) {
	const snapshot, update = `"ts_ms":9000,"server_id":1,"file":"bin.1","pos":4`, `"ts_ms":5000,"server_id":1,"file":"bin.1","pos":9`
	for name, sources := range map[string][2]string{"placed": {snapshot, update}, "with no place": {`"ts_ms":1`, `"ts_ms":2`}} {
		older, newer := stampOf(t, 0, 1, sources[0]), stampOf(t, 0, 2, sources[1])
		moved := newer.event()
		moved.Partition, moved.Offset = 3, 0
		if !older.Outdated(newer) || !older.Outdated(moved.append(nil)) || moved.append(nil).Outdated(older) {
			t.Errorf("%s: a redriven event, or one of the key's former partition, replaces a newer one", name)
		}
	}
}

func TestStampsOfTheFirstFormatStillOrder(t *testing.T) {
	// An event of PostgreSQL's at LSN 488, made at 5000 ms and produced at 1 ms.
	stored, err := hex.DecodeString("10" + "00000000" + "0000000000001388" + "0000000000000001" + "00000000000001e8")
	if err != nil {
		t.Fatal(err)
	}
	if want := stampOf(t, 0, 1, `"ts_ms":5000,"lsn":488`).VersionOr(batch.Int128{}); Stamp(stored).VersionOr(batch.Int128{}) != want {
		t.Errorf("the version is %v, want %v", Stamp(stored).VersionOr(batch.Int128{}), want)
	}
	for source, want := range map[string]bool{
		`"ts_ms":4000,"txId":6,"lsn":200,"sequence":"[\"100\",\"200\"]"`: true,
		`"ts_ms":5000,"txId":8,"lsn":424,"sequence":"[\"600\",\"424\"]"`: false,
		`"ts_ms":4999,"txId":8,"lsn":424,"sequence":"[\"600\",\"424\"]"`: false,
	} {
		if got := stampOf(t, 0, 2, source).Outdated(stored); got != want {
			t.Errorf("that %s is outdated is %v", source, got)
		}
	}
}
