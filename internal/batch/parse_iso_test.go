package batch

import "testing"

func FuzzISOShortCutAgreesWithTheScanner(f *testing.F) {
	for _, text := range []string{"2022-03-05T14:30:00", "2024-02-29 23:59:59.5Z", "0001-01-01T00:00:00.123456"} {
		if s := (timeScanner{rest: []byte(text)}); !s.scanISO() {
			f.Errorf("%s does not take the short cut", text)
		}
		for i := range len(text) {
			for _, other := range "039:Z. " {
				f.Add(text[:i] + string(other) + text[i+1:])
			}
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		short, long := timeScanner{rest: []byte(text)}, timeScanner{rest: []byte(text)}
		if !short.scanISO() {
			return
		}
		if err := long.scanAny(portFormat); err != nil || len(long.finer) > 0 || long.offset != 0 || short.zoned != long.zoned ||
			short.year != long.year || short.month != long.month || short.day != long.day || short.clock != long.clock {
			t.Errorf("%q gives %+v, and the long way %+v, %v", text, short, long, err)
		}
	})
}
