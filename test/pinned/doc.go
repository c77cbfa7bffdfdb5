// Package pinned tests that today's streamer goes on from what each release has stored, with no rebuild.
//
// testdata/releases/RELEASE holds small deployments as that release's binary left them: topics, tables and files.
// A test restores one, produces more input, goes on with today's binary, and compares the tables with SQL over the
// whole input. The topologies and that SQL are in testdata/feeds. To pin another release:
//
//	go test ./test/pinned -run TestRecord -release 0.2.0 -binary /path/to/its/streamer
//
// Never record a release again with another binary, and never edit a recording.
package pinned
