package operators

import (
	"fmt"
	"strconv"
	"strings"

	"streamer/internal/batch"
)

// Checkpoints hold digests of fingerprints, so their text is a stored format: it is spelled out here and by each
// operator, and never left to the way that Go prints a struct or a slice.

// stateFormat is in every fingerprint. It goes up when an operator lays out its state, or the rows on their way to it, anew.
const stateFormat = 1

// stateFingerprint describes a node by its kind and by all that its state depends on.
func stateFingerprint(kind string, parts ...string) string {
	return fmt.Sprintf("%s %d: %s", kind, stateFormat, strings.Join(parts, "; "))
}

// describeValues names ports. Whether they may be NULL has no bearing on what is stored.
func describeValues(ports batch.Schema) string {
	var text []byte
	for _, port := range ports {
		text = fmt.Appendf(text, "%q %s,", port.Name, port.Type.Nullable())
	}
	return string(text)
}

func describeIndexes(ports []int) string { return describeList(ports, strconv.Itoa) }

func describeOrder(order []sortPort) string {
	return describeList(order, func(level sortPort) string { return fmt.Sprintf("{%d %t}", level.port, level.descending) })
}

func describeList[T any](items []T, describe func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = describe(item)
	}
	return "[" + strings.Join(texts, " ") + "]"
}

// DescribeShuffle is the part of a node's fingerprint that rows on their way over a link depend on.
func (l Link) DescribeShuffle() string {
	if l.Shuffle == nil {
		return ""
	}
	text := "\nshuffle " + describeIndexes(l.Shuffle.Ports)
	for _, port := range l.Ports {
		text += " " + port.Type.Nullable().String()
	}
	return text
}
