package main

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// shardMark stands between the topology's name and the shard's number in a transactional id. A crew's goes on with crewMark.
const shardMark, crewMark = ".shard-", "crew-"

// strippedMarks has what tells the ids that a control makes each process's own, so that it fences nobody else.
var strippedMarks = map[string]string{fencing: shardMark, crewFencing: shardMark + crewMark}

var kindOfCall = map[kmsg.Key]string{kmsg.Produce: aWrite, kmsg.EndTxn: aCommit, kmsg.DeleteRecords: aTrim}

// A coordinator also takes an offset commit for a sign of life.
var keepsMembership = map[kmsg.Key]bool{kmsg.Heartbeat: true, kmsg.JoinGroup: true, kmsg.OffsetCommit: true}

// proxyKafka puts a proxy before each broker, and returns their addresses. It shows seen each request.
func (n *network) proxyKafka(brokers []*server, process int, seen func(kmsg.Key), meddle meddler) (string, error) {
	var listeners []net.Listener
	var addresses, routes []string
	for _, broker := range brokers {
		listener, err := listen()
		if err != nil {
			return "", err
		}
		listeners, addresses = append(listeners, listener), append(addresses, listener.Addr().String())
		routes = append(routes, onTheWire(broker.address), onTheWire(listener.Addr().String()))
	}
	// Brokers name themselves in their replies, and would be called directly from then on.
	reroute := strings.NewReplacer(routes...)
	stripped := strippedMarks[n.without]

	join := func(client, broker net.Conn) {
		for {
			request, err := readFrame(client)
			if err != nil {
				return
			}
			key := kmsg.Key(binary.BigEndian.Uint16(request[4:]))
			seen(key)
			answered := func(error) {}
			call, isCall := parseTransactionCall(request)
			if isCall {
				if answered, err = meddle(call); err != nil {
					return
				}
			}
			// Only the first mark is the request's id. A later one is in a record.
			if at := bytes.Index(request, []byte(shardMark)); at >= 0 && stripped != "" && bytes.HasPrefix(request[at:], []byte(stripped)) {
				request[at+1] = byte('0' + process)
			}
			if keepsMembership[key] && n.travel(toGroup) != nil {
				return
			}
			var reply []byte
			err = n.roundTrip(toKafka, kindOfCall[key], func() (err error) {
				if _, err = broker.Write(request); err == nil {
					reply, err = readFrame(broker)
				}
				if err == nil && isCall {
					answered(call.outcome(reply))
				}
				return err
			})
			if err != nil {
				return
			}
			if key == kmsg.Metadata || key == kmsg.FindCoordinator {
				reply = []byte(reroute.Replace(string(reply)))
			}
			if _, err := client.Write(reply); err != nil {
				return
			}
		}
	}
	for i, listener := range listeners {
		go n.relay(listener, brokers[i].address, join)
	}
	return strings.Join(addresses, ","), nil
}

func onTheWire(address string) string {
	parsed := netip.MustParseAddrPort(address)
	return string(binary.BigEndian.AppendUint32([]byte(parsed.Addr().String()), uint32(parsed.Port())))
}

// readFrame returns a message with its length in front.
func readFrame(conn net.Conn) ([]byte, error) {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(conn, frame); err != nil {
		return nil, err
	}
	frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
	_, err := io.ReadFull(conn, frame[4:])
	return frame, err
}
