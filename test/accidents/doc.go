// Package accidents plays a careless operator against the binary, in seeded sequences of a few steps.
//
// The operator produces, runs, stops, edits, renames, resets, replays and redrives, loses records, topics and tables, and
// follows the advice in refusals. After each command the tables must hold what a model says, unless the product has said
// plainly that they do not. Ordinary work must not be refused, a refusal must change no table, and advice must not lead
// in a circle. A failure prints its seed, and its steps as commands.
//
//	go test ./test/accidents                                  # a short run
//	go test ./test/accidents -sequences 2000 -timeout 0       # the long one
//	go test ./test/accidents -seed 17 -sequences 1 -v         # one sequence again
//	go test ./test/accidents -only remake,range -binary PATH  # some kinds of step, on another binary
//
// A seed fixes the steps, but not how far a run has come when it is stopped. -parallel sets how many run at once.
package accidents
