// Package suggest helps with misspelt names.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const mostListed = 12

// Hint returns the end of an error message about an unknown name: `; did you mean "amount"?` when one of the
// valid names is near, and else a list of them.
func Hint(name string, valid []string) string {
	if len(valid) == 0 {
		return ""
	}
	if first, _, several := strings.Cut(name, ","); several && slices.Contains(valid, first) {
		return "; write several as a list, in [ ]"
	}
	nearest, least := "", 0
	for i, candidate := range valid {
		if d := distance(strings.ToLower(name), strings.ToLower(candidate)); i == 0 || d < least {
			nearest, least = candidate, d
		}
	}
	switch {
	case least <= max(2, len(name)/3):
		return fmt.Sprintf("; did you mean %q?", nearest)
	case len(valid) > mostListed:
		return fmt.Sprintf("; the nearest is %q", nearest)
	}
	return "; choose from " + strings.Join(valid, ", ")
}

func distance(a, b string) int {
	d := levenshtein.ComputeDistance(a, b)
	if min(len(a), len(b)) >= 3 && (strings.Contains(a, b) || strings.Contains(b, a)) {
		return min(d, 2)
	}
	return d
}
