package schemas

import (
	"slices"
	"strings"

	"streamer/internal/batch"
)

// Keys come from the data, so only so many, and only short ones, are remembered.
const (
	maxKnownKeys   = 4096
	maxKnownKeyLen = 256
)

// A match says how a key found its port. A better one wins over a worse one in the same record.
type match uint8

const (
	unmatched match = iota
	otherCase
	exact
)

// jsonObject is the keys of one level of a record.
type jsonObject struct {
	path     string
	declared []*jsonKey
	known    map[string]*jsonKey
	start    jsonKey // only its next is used
}

// A jsonKey says where a member's value goes: to a column, to the ports under it, to both or nowhere.
type jsonKey struct {
	name    string
	spelled string // with its quotes and colon
	column  int    // or -1
	inner   *jsonObject
	match   match
	// watched is set while a key that no port takes may have replaced one.
	watched *watchedField
	// next followed this key last time. Records of one topic nearly always keep their order,
	// so one comparison finds the key.
	next *jsonKey
}

func newJSONObject(path string) *jsonObject {
	return &jsonObject{path: path, known: map[string]*jsonKey{}}
}

func newJSONKey(name string) *jsonKey {
	return &jsonKey{name: name, spelled: string(batch.AppendJSONString(nil, []byte(name))) + ":", column: -1}
}

// declarePorts returns a record's outermost level. The port a.b.c is filled by every path of keys that spells it,
// such as "c" inside "a.b". However it is reached, each level is one object.
func declarePorts(ports batch.Schema) *jsonObject {
	root := newJSONObject("")
	byPath := map[string]*jsonObject{}
	for column, port := range ports {
		levels := []*jsonObject{root}
		for end, char := range []byte(port.Name) {
			if char != '.' {
				continue
			}
			path := port.Name[:end+1]
			if byPath[path] == nil {
				byPath[path] = newJSONObject(path)
			}
			for _, outer := range levels {
				outer.declaredKey(port.Name[len(outer.path):end]).inner = byPath[path]
			}
			levels = append(levels, byPath[path])
		}
		for _, outer := range levels {
			outer.declaredKey(port.Name[len(outer.path):]).column = column
		}
	}
	return root
}

func (o *jsonObject) declaredKey(name string) *jsonKey {
	key := o.known[name]
	if key == nil {
		key = newJSONKey(name)
		key.match = exact
		o.known[name], o.declared = key, append(o.declared, key)
	}
	return key
}

// find returns the key with a name, and whether it is one that is kept.
func (o *jsonObject) find(name []byte, watch func(path string) *watchedField) (key *jsonKey, kept bool) {
	if key = o.known[string(name)]; key != nil {
		return key, true
	}
	key = newJSONKey(string(name))
	if i := slices.IndexFunc(o.declared, func(k *jsonKey) bool { return strings.EqualFold(k.name, key.name) }); i >= 0 {
		key.column, key.inner, key.match = o.declared[i].column, o.declared[i].inner, otherCase
	}
	if kept = len(o.known) < maxKnownKeys && len(name) <= maxKnownKeyLen; kept {
		if o.known[key.name] = key; key.match == unmatched && watch != nil {
			key.watched = watch(o.path + key.name)
		}
	}
	return key, kept
}

// JSONKeys lists the keys of a record in their order, or nothing if it is no JSON object.
func JSONKeys(record []byte) []string {
	s := jsonScanner{data: record}
	var names []string
	if pos := s.space(0); s.at(pos) == '{' {
		for pos, more := s.enter(pos, '}'); more; pos, more = s.advance(s.skip(pos), '}') {
			var name []byte
			name, pos = s.key(pos)
			names = append(names, string(name))
		}
	}
	if s.invalid != nil {
		return nil
	}
	return names
}
