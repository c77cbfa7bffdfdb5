package topology

import (
	"fmt"
	"slices"
	"strings"
)

// The first release went by the text of a topology's files, comments and all. This file reads what it stored.

// HasDigest reports whether a stored digest is this topology's. A replay that the first release left unfinished has one of the text.
func (t *Topology) HasDigest(stored string) bool {
	ofText := ""
	for _, text := range append(slices.Clone(t.texts), fmt.Sprint(t.options.Params)) {
		ofText = digestOf(ofText + text)
	}
	return stored == t.Digest || stored == ofText
}

// MetadataAsFirstReleased is the Metadata of a checkpoint that lists none: every port whose name stands anywhere in the files.
func (p *Plan) MetadataAsFirstReleased() []string {
	text := strings.ToLower(strings.Join(p.texts, ""))
	return slices.DeleteFunc(slices.Clone(p.offered), func(port string) bool { return !strings.Contains(text, strings.ToLower(port)) })
}
