package flow

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"streamer/batch"
	"streamer/operators"
	"streamer/topology"
)

// Fingerprints returns a digest of each node that has state or reads from the exchange.
func Fingerprints(plan *topology.Plan) map[string]string {
	digests := map[string]string{}
	for _, n := range plan.Nodes {
		if n.Fingerprint != "" || shuffled(n) {
			digests[n.Name] = fingerprint(n)
		}
	}
	return digests
}

func fingerprint(n *operators.Node) string {
	text := []byte(n.Fingerprint)
	for _, link := range n.Inputs {
		if link.Shuffle != nil {
			text = fmt.Append(text, "\nshuffle ", link.Shuffle.Ports)
			for _, port := range link.Ports {
				text = fmt.Append(text, " ", port.Type.Nullable())
			}
		}
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(text))
}

func shuffled(n *operators.Node) bool {
	for _, link := range n.Inputs {
		if link.Shuffle != nil {
			return true
		}
	}
	return false
}

// Depth returns the most times that a row crosses the exchange on its way through the plan.
func Depth(plan *topology.Plan) (deepest int) {
	byNode, byStep := map[*operators.Node]int{}, map[string]int{}
	for _, n := range plan.Nodes {
		depth := 0
		if len(n.Inputs) == 0 {
			depth = byStep[n.Step] // a red link follows every node of its step
		}
		for _, link := range n.Inputs {
			if link.Shuffle != nil {
				depth = max(depth, byNode[link.From]+1)
			} else {
				depth = max(depth, byNode[link.From])
			}
		}
		byNode[n], byStep[n.Step], deepest = depth, max(byStep[n.Step], depth), max(deepest, depth)
	}
	return deepest
}

// StepOf returns the step that a node of that name belongs to.
func StepOf(node string) string {
	step, _, _ := strings.Cut(node, "/")
	return step
}

// SourceOf returns the source that a batch.Position is in, or nil.
func SourceOf(plan *topology.Plan, at batch.Position) *topology.Source {
	for _, source := range plan.Sources {
		if source.ID == at.Source {
			return source
		}
	}
	return nil
}
