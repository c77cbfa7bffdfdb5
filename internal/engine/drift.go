package engine

import (
	"streamer/internal/sources"
	"streamer/schemas"
	"streamer/topology"
)

// driftNotice is one of a source's outcomes that the log has told of.
type driftNotice struct{ step, outcome string }

// noteDrift counts the records in which a source's field has gone missing or appeared, and logs each such field once.
func (in *inputs) noteDrift(source *topology.Source, reader sources.Drifting) {
	counts, news := reader.TakeDrift(), false
	for outcome, records := range counts {
		in.shard.flow.Count(source.Step, outcome, records)
		notice := driftNotice{source.Step, outcome}
		news, in.drifted[notice] = news || !in.drifted[notice], true
	}
	if !news {
		return
	}
	if drift := schemas.DescribeDrift(counts); drift != "" {
		in.shard.run.options.Log.Warn("step " + source.Step + ": " + drift)
	}
}
