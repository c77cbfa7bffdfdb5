package batch_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
)

func location(t batchtest.T, name string) *time.Location {
	t.Helper()
	loaded, err := time.LoadLocation(name)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return loaded
}

func TestCalendarAgreesWithTimeOnEveryDay(t *testing.T) {
	for days := batch.MinDate - 800; days <= batch.MaxDate; days++ {
		wantY, wantM, wantD := time.Unix(days*86400, 0).UTC().Date()
		y, m, d := batch.Civil(days)
		if y != wantY || m != int(wantM) || d != wantD || batch.Days(y, m, d) != days {
			t.Fatalf("day %d is %d-%d-%d, which is day %d; want %d-%d-%d", days, y, m, d, batch.Days(y, m, d), wantY, wantM, wantD)
		}
		if d == 1 && batch.DaysIn(y, m) != time.Date(y, wantM+1, 0, 0, 0, 0, 0, time.UTC).Day() {
			t.Fatalf("%d-%d has %d days", y, m, batch.DaysIn(y, m))
		}
	}
	if batch.MinDate != batch.Days(1, 1, 1) || batch.MaxDate != batch.Days(9999, 12, 31) {
		t.Error("dates do not span the years 1 to 9999")
	}
}

func TestZoneAgreesWithTimeWhateverItRemembers(t *testing.T) {
	for _, name := range []string{"UTC", "America/New_York", "Australia/Lord_Howe", "Pacific/Apia", "Asia/Kathmandu"} {
		place := location(t, name)
		zone := batch.NewZone(place)
		batchtest.Check(t, func(t *rapid.T) {
			at := time.UnixMicro(rapid.Int64Range(-80*365, 130*365).Draw(t, "day") * batch.Day).In(place)
			if _, change := at.ZoneBounds(); !change.IsZero() {
				at = change
			}
			for step := -100; step < 100; step++ {
				at := at.Add(time.Duration(step) * 30 * time.Minute)
				_, offset := at.Zone()
				local := zone.ToLocal(at.UnixMicro())
				back := zone.FromLocal(local)
				if local != at.UnixMicro()+int64(offset)*batch.Second || back > at.UnixMicro() || zone.ToLocal(back) != local {
					t.Fatalf("%v shows as %d, which is %v", at, local, time.UnixMicro(back).In(place))
				}
			}
		})
	}
}
