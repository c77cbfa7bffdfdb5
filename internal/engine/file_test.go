package engine_test

import (
	"syscall"
	"testing"

	"streamer/test/enginetest"
)

func TestFrozenOwnerOfAFileCutsNothingOff(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `
steps:
  - {name: orders, source: {topic: "${NAME}-orders", format: json, ports: {id: bigint}}}
  - {name: copied, target: {file: orders.csv}}
  - {name: stored, from: orders, target: {table: stored}}
`)
	topic := f.Topic("orders", 1)
	topic.Send(`{"id":0}`)
	// It has read its checkpoint by then, and not yet locked the spool.
	frozen := f.Spawn(enginetest.Child{Point: "opening", Nth: 1, Signal: syscall.SIGSTOP})
	frozen.WaitStopped()
	f.Run()
	expectFile(f, "orders.csv", ids(1))

	frozen.Signal(syscall.SIGCONT)
	topic.Send(`{"id":1}`)
	f.AwaitRows("stored", "SELECT count() FROM stored", "2")
	frozen.Signal(syscall.SIGTERM)
	frozen.Wait()
	expectFile(f, "orders.csv", ids(2))
}
