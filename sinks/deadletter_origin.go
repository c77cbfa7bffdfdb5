package sinks

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strconv"

	"streamer/internal/batch"
)

// Origin is who wrote a dead letter. HeaderOrigin holds it as a JSON object, which ends with two members that differ
// from letter to letter: the row's version, and the timestamp of its source record if it has one.
type Origin struct {
	Topology   string `json:"topology"`
	Generation int    `json:"generation,omitempty"`
	Replay     int    `json:"replay,omitempty"`
	// Redrive is the redrive that was under way.
	Redrive int `json:"redrive,omitempty"`
	Shard   int `json:"shard"`
	// Input is the input of the step that the row came in by, or -1 if the step failed on a row of its own making.
	Input int `json:"input,omitempty"`
}

const (
	versionMember    = `,"version":"`
	versionDigits    = 32
	recordTimeMember = `,"record_time":`
)

func appendVersion(dst []byte, version batch.Int128) []byte {
	digits := version.BigEndian()
	return append(hex.AppendEncode(append(dst, versionMember...), digits[:]), '"')
}

func parseVersion(text []byte) (version batch.Int128, ok bool) {
	var digits [versionDigits / 2]byte
	if len(text) != versionDigits {
		return version, false
	}
	_, err := hex.Decode(digits[:], text)
	return batch.FromBigEndian(digits[:]), err == nil
}

type originWriter struct {
	last Origin
	head []byte // its object, left open
}

func (w *originWriter) append(dst []byte, origin Origin, version batch.Int128, recordTime int64) []byte {
	if w.head == nil || origin != w.last {
		text, _ := json.Marshal(origin) // it holds nothing that can fail
		w.last, w.head = origin, text[:len(text)-1]
	}
	if dst = appendVersion(append(dst, w.head...), version); recordTime != 0 {
		dst = strconv.AppendInt(append(dst, recordTimeMember...), recordTime, 10)
	}
	return append(dst, '}')
}

type originReader struct {
	last Origin
	head []byte // the text that holds it, up to the version's digits
}

// read fills in a letter's origin, version and record time, or reports that the text is no origin.
func (r *originReader) read(text []byte, l *Letter) (ok bool) {
	if tail, same := bytes.CutPrefix(text, r.head); same && r.head != nil && readOriginTail(tail, l) {
		l.Origin = r.last
		return true
	}
	var whole struct {
		Origin
		Version    string `json:"version"`
		RecordTime int64  `json:"record_time"`
	}
	if json.Unmarshal(text, &whole) != nil || whole.Shard < 0 {
		return false
	}
	l.Origin, l.RecordTime = whole.Origin, whole.RecordTime
	l.Meta.Version, ok = parseVersion([]byte(whole.Version))
	head, _ := json.Marshal(whole.Origin) // as it is written, so that it says nothing else
	r.last, r.head = whole.Origin, slices.Concat(head[:len(head)-1], []byte(versionMember))
	return ok
}

func readOriginTail(tail []byte, l *Letter) (ok bool) {
	version, rest, _ := bytes.Cut(tail, []byte(`"`))
	if l.Meta.Version, ok = parseVersion(version); !ok || string(rest) == "}" {
		l.RecordTime = 0
		return ok
	}
	rest, named := bytes.CutPrefix(rest, []byte(recordTimeMember))
	digits, closed := bytes.CutSuffix(rest, []byte("}"))
	millis, err := strconv.ParseInt(string(digits), 10, 64)
	l.RecordTime = millis
	return named && closed && err == nil
}
