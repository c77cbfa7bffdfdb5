package pinned

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const releasesDir = "testdata/releases"

func recordingPath(release, name string) string {
	return filepath.Join(releasesDir, release, name+".json.gz")
}

func TestRecord(t *testing.T) {
	if *release == "" {
		t.Skip("no -release to pin")
	}
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDeployment(t, "pinned_"+strings.ReplaceAll(*release, ".", "_")+"_"+name, story.feed)
			story.before(d)
			d.must(d.record().save(recordingPath(*release, name)))
		})
	}
}

func TestGoesOnFromEveryRelease(t *testing.T) {
	paths, err := filepath.Glob(recordingPath("*", "*"))
	if err != nil || len(paths) < len(stories) {
		t.Fatalf("found only %q (%v)", paths, err)
	}
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".json.gz")
		t.Run(filepath.Base(filepath.Dir(path))+"/"+name, func(t *testing.T) {
			t.Parallel()
			d, story := restore(t, load(t, path)), stories[name]
			story.after(d)
			if wrong := d.differences(story.feed); wrong != "" {
				t.Error(wrong)
			}
			if diff := cmp.Diff([]string{d.name + story.generation + ".checkpoints"}, d.topicsEndingIn(".checkpoints")); diff != "" {
				t.Errorf("the feed is in another generation (-want +got):\n%s", diff)
			}
		})
	}
}

// A deploy first lets the rows arrive that a release has left on their way.
func TestChangesTheShardsOfEveryRelease(t *testing.T) {
	for _, name := range []string{"state", "exchange", "outbox", "queue", "ledger"} {
		paths, err := filepath.Glob(recordingPath("*", name))
		if err != nil || len(paths) == 0 {
			t.Fatalf("no release has the story %s (%v)", name, err)
		}
		for _, path := range paths {
			t.Run(filepath.Base(filepath.Dir(path))+"/"+name, func(t *testing.T) {
				t.Parallel()
				d, story := restore(t, load(t, path)), stories[name]
				if name == "queue" {
					d.produceMore() // which has what its rows wait for
				}
				d.writeFile(topologyFile, "shards: 5\n"+d.readFile(topologyFile))
				if said := d.succeed("deploy"); !strings.Contains(said, "from 2 to 5") {
					t.Errorf("the deploy says:\n%s", said)
				}
				story.after(d)
				if wrong := d.differences(story.feed); wrong != "" {
					t.Error(wrong)
				}
			})
		}
	}
}

// The first release kept no names of tables, but its counts show which ones must have rows.
func TestFirstStartNoticesLostTables(t *testing.T) {
	t.Parallel()
	d := restore(t, load(t, recordingPath("616c057", "state")))
	d.query("DROP TABLE sorted SYNC")
	d.query("TRUNCATE TABLE firsts")
	d.query("TRUNCATE TABLE dim_shop__versions")
	members := "SELECT count() > 0 FROM dim_shop"
	run := d.start("run", "--until-end")
	if said := run.output(); run.wait() != 2 || !strings.Contains(said, "table sorted lacks") || !strings.Contains(said, "table firsts lacks") {
		t.Fatalf("the run ended with status %d:\n%s", run.wait(), said)
	}
	d.succeed("run", "--until-end", "--accept-table", "sorted", "--accept-table", "firsts")
	if said := d.start("status").output(); !strings.Contains(said, "table sorted lacks") || strings.TrimSpace(d.query(members)) != "1" {
		t.Errorf("the dimension is still empty, or status says only:\n%s", said)
	}
}

// Going on from every release means something only if the answers depend on what was stored.
func TestDamageIsNoticed(t *testing.T) {
	for name, damage := range map[string]struct {
		story, topic string
		change       func(value []byte) []byte
	}{
		"a cut state record":  {"exchange", ".state", func(value []byte) []byte { return value[:len(value)/2] }},
		"another fingerprint": {"queue", ".checkpoints", renameFingerprints},
		"a cut block":         {"outbox", ".outbox", func(value []byte) []byte { return value[:len(value)/2] }},
	} {
		t.Run(name, func(t *testing.T) {
			pinned := load(t, recordingPath("616c057", damage.story))
			topic := pinned.Topics[slices.IndexFunc(pinned.Topics, func(topic topic) bool { return topic.Name == pinned.Name+damage.topic })]
			for _, partition := range topic.Partitions {
				for i, entry := range partition.Entries {
					partition.Entries[i].Value = damage.change(entry.Value)
				}
			}
			d := restore(t, pinned)
			d.produceMore()
			if run := d.start("run", "--until-end"); run.wait() == 0 && d.differences(stories[damage.story].feed) == "" {
				t.Errorf("the damage made no difference:\n%s", run.output())
			}
		})
	}
}

func renameFingerprints(checkpoint []byte) []byte {
	before, after, found := bytes.Cut(checkpoint, []byte(`"fingerprints":{`))
	if !found {
		return checkpoint
	}
	return slices.Concat(before, []byte(`"fingerprints":{`), bytes.Replace(after, []byte(`":"`), []byte(`":"0`), 1))
}

func load(t *testing.T, path string) *recording {
	t.Helper()
	zipped, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	pinned, err := parseRecording(zipped)
	if err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	return pinned
}
