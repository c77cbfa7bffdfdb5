package spec

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var leadingDays = regexp.MustCompile(`^(\d{1,5})d(\d.*)?$`)

// ParseDuration reads a length of time such as 500ms, 1h30m or 7d. A day is 24 hours, and none is negative.
func ParseDuration(text string) (time.Duration, error) {
	days, rest := 0, text
	if m := leadingDays.FindStringSubmatch(text); m != nil {
		days, _ = strconv.Atoi(m[1])
		rest = "0s" + m[2]
	}
	d, err := time.ParseDuration(rest)
	total := d + time.Duration(days)*24*time.Hour
	if err != nil || total < 0 {
		return 0, fmt.Errorf("%q is not a duration; write one such as 500ms, 30s, 5m, 1h30m or 7d", text)
	}
	return total, nil
}

// Size is a number of bytes, written as 512MB or 4GB. Each unit is 1024 of the one before.
type Size int64

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(?:([KMGT])I?)?B?$`)

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	if m := sizePattern.FindStringSubmatch(strings.ToUpper(string(text))); m != nil {
		n, _ := strconv.ParseFloat(m[1], 64)
		if n = math.Ldexp(n, 10*strings.Index(" KMGT", m[2])); n < math.MaxInt64 {
			*s = Size(n)
			return nil
		}
	}
	return fmt.Errorf("%q is not a size; write one such as 512MB or 4GB", text)
}
