package flow

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"streamer/operators"
	"streamer/topology"
)

// Fingerprints returns a digest of each node that keeps state, or reads from the exchange, from one run to the next.
func Fingerprints(plan *topology.Plan) map[string]string { return fingerprints(plan, false) }

// LoadFingerprints returns a digest of each node whose state lasts for one reading of the bounded sources.
func LoadFingerprints(plan *topology.Plan) map[string]string { return fingerprints(plan, true) }

func fingerprints(plan *topology.Plan, ofLoad bool) map[string]string {
	digests, bounded := map[string]string{}, boundedSteps(plan)
	for _, n := range plan.Nodes {
		if (n.Fingerprint != "" || shuffled(n)) && ofLoad == (bounded[n.Step] && !n.Lasting) {
			if digests[n.Name] = fingerprint(n); n.AnyInput {
				digests[n.Name] = fingerprint(&operators.Node{Fingerprint: n.Fingerprint})
			}
		}
	}
	return digests
}

// boundedSteps returns the steps that only bounded sources feed.
func boundedSteps(plan *topology.Plan) map[string]bool {
	bounded := map[string]bool{}
	for _, step := range plan.Steps {
		bounded[step.Name] = len(step.Inputs) > 0 && !slices.ContainsFunc(step.Inputs, func(in operators.Stream) bool { return !in.Bounded })
	}
	for _, source := range plan.Sources {
		bounded[source.Step] = source.Bounded
	}
	return bounded
}

// ReadsBounded reports whether any bounded source feeds a node, other than by a red link of a step that also reads a topic.
func ReadsBounded(plan *topology.Plan, node *operators.Node) bool {
	reads := map[*operators.Node]bool{}
	for _, n := range plan.Nodes {
		reads[n] = slices.ContainsFunc(n.Inputs, func(link operators.Link) bool { return link.Bounded || reads[link.From] })
	}
	return reads[node]
}

// RemembersLoad names a step, if there is one, that keeps keyless rows of bounded sources together with a topic's.
// It would hold them twice if they were read again.
func RemembersLoad(plan *topology.Plan) string {
	reached, bounded := map[*operators.Node]bool{}, boundedSteps(plan)
	for _, n := range plan.Nodes {
		reached[n] = !bounded[n.Step] && slices.ContainsFunc(n.Inputs, func(link operators.Link) bool {
			return link.Bounded && !link.Changes && link.From.Step != n.Step || reached[link.From]
		})
		if reached[n] && n.Fingerprint != "" {
			return n.Step
		}
	}
	return ""
}

func fingerprint(n *operators.Node) string {
	text := []byte(n.Fingerprint)
	for _, link := range n.Inputs {
		text = append(text, link.DescribeShuffle()...)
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

// SpreadsByKey reports whether any node's rows are spread over the shards by a key.
func SpreadsByKey(plan *topology.Plan) bool {
	bounded := boundedSteps(plan)
	return slices.ContainsFunc(plan.Nodes, func(n *operators.Node) bool {
		return !bounded[n.Step] && slices.ContainsFunc(n.Inputs, func(link operators.Link) bool { return link.Shuffle != nil && len(link.Shuffle.Ports) > 0 })
	})
}

// Depth returns the most times that a row crosses the exchange on its way through the plan.
func Depth(plan *topology.Plan) (deepest int) {
	byNode, byStep, bounded := map[*operators.Node]int{}, map[string]int{}, boundedSteps(plan)
	for _, n := range plan.Nodes {
		depth := byNode[n.Follows]
		if len(n.Inputs) == 0 {
			depth = byStep[n.Step] // a red link follows every node of its step
		}
		for _, link := range n.Inputs {
			if link.Shuffle != nil && !bounded[n.Step] {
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
