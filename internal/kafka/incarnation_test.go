package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func metadataReply() []byte {
	reply := kmsg.MetadataResponse{
		Version: metadataWithIDs, ClusterID: new("cluster"), Brokers: []kmsg.MetadataResponseBroker{{Host: "a"}, {Host: "b", Rack: new("r")}},
		Topics: []kmsg.MetadataResponseTopic{{Topic: new("t"), TopicID: [16]byte{15: 1}, Partitions: []kmsg.MetadataResponseTopicPartition{
			{LeaderEpoch: 3, Replicas: []int32{1, 2}, ISR: []int32{1}}, {Partition: 1, LeaderEpoch: 4, OfflineReplicas: []int32{2}},
		}}},
	}
	reply.Brokers[0].UnknownTags.Set(7, []byte("new"))
	return reply.AppendTo([]byte{0})
}

func TestIncarnationIsReadAsAnotherClientWritesIt(t *testing.T) {
	found, err := parseIncarnation("broker", metadataReply())
	if want := (Incarnation{ID: "00000000000000000000000000000001", Epochs: 7}); err != nil || found != want {
		t.Errorf("got %v, %v", found, err)
	}
}

func FuzzIncarnation(f *testing.F) {
	f.Add(metadataReply())
	f.Fuzz(func(t *testing.T, reply []byte) {
		if found, err := parseIncarnation("broker", reply); err == nil && found.ID != "" && len(found.ID) != 32 {
			t.Errorf("got the id %q", found.ID)
		}
	})
}
