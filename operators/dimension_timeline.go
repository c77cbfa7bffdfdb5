package operators

import (
	"bytes"
	"slices"

	"streamer/internal/batch"
)

// timeline is the versions of one key that a change may touch: the one that holds its time, and all later ones.
//
// Its edits leave the versions that the key's rows would have given in the order of their places, with one exception:
// no version is ever removed, as facts may hold its surrogate. So a row that corrects another of the same time may
// leave two neighbours equal.
type timeline struct {
	moments *moments
	lasting *lastingTimes // nil unless loads feed the step
	stamps  *stamps
	dated   bool // else rows come in order, and no moment is kept

	head     member // the key's last version as it was read, with the key's times as they are to be
	versions []version
	copied   []byte // the entries of earlier versions, which are overwritten when versions move up
	// inOrder is true if the change is later than all moments, which then need no search.
	inOrder bool
}

type version struct {
	member
	was bounds // zero for a new version
	// numbered is false until it has a surrogate.
	numbered bool
	// revised marks other values, edited anything else that only the state holds, and stale a stamp that may be wrong.
	revised, edited, stale bool
}

// bounds is what a version's row has beside the ports.
type bounds struct {
	status                             memberStatus
	number, surrogate, since, from, to int64
}

func (m *member) bounds() bounds {
	return bounds{m.status, m.number, m.surrogate, m.since, m.from, m.to}
}

func (v *version) isNew() bool { return v.was.status == memberAbsent }

func (v *version) endAt(end int64) {
	if v.to, v.status = end, memberClosed; end == lastValid {
		v.status = memberCurrent
	}
}

func (l *timeline) key() []byte { return l.head.values[ruleKey] }

// indexAt returns the last version that starts at or before a time, or -1.
func (l *timeline) indexAt(at int64) int {
	i := len(l.versions) - 1
	for i >= 0 && l.versions[i].since > at {
		i--
	}
	return i
}

func (l *timeline) around(lane int, at int64) (before, found, after moment) {
	if l.inOrder || !l.dated {
		return
	}
	return l.moments.around(l.key(), lane, at)
}

func (l *timeline) remember(lane int, p place, digest uint32) {
	if l.dated {
		l.moments.put(l.key(), lane, p, digest)
	}
	if lane == repeatLane {
		l.lasting.set(l.key(), lane, p.at, true)
	}
}

// gapEnd returns the time of the first row after a time that lies in the gap behind version i.
func (l *timeline) gapEnd(i int, at int64) int64 {
	end := lastValid
	if i+1 < len(l.versions) {
		end = l.versions[i+1].since
	}
	if _, _, next := l.around(deleteLane, at); next.ref != 0 {
		end = min(end, next.at)
	}
	return end
}

// upsertOrder returns the source order of the upsert at a time, and whether there is one.
func (l *timeline) upsertOrder(i int, at int64, repeat moment) (batch.Int128, bool) {
	if i >= 0 && l.versions[i].since == at {
		return l.versions[i].opened, true
	}
	return repeat.order, repeat.ref != 0
}

// withdraw takes back the delete at a time, if there is one, and returns it.
func (l *timeline) withdraw(at int64) moment {
	_, found, _ := l.around(deleteLane, at)
	l.moments.remove(found)
	if i := l.indexAt(at); i >= 0 && l.versions[i].to == at {
		l.versions[i].endAt(l.gapEnd(i, at))
	}
	return found
}

// cut ends version i at a time. From the first repeat after that time, it goes on as another version.
// The result is where the time that has come free ends.
func (l *timeline) cut(i int, at int64, next moment) (end int64) {
	v := &l.versions[i]
	if end = v.to; next.ref == 0 || next.at > end {
		v.endAt(at)
		return end
	}
	l.moments.remove(next)
	rest := version{member: v.member, stale: true}
	rest.since, rest.opened, rest.digest = next.at, next.order, next.digest
	if v.anchor >= next.at {
		rest.numbered, v.numbered = v.numbered, false
	}
	v.endAt(at)
	v.stale = true
	l.versions = slices.Insert(l.versions, i+1, rest)
	return next.at
}

// close places a delete.
func (l *timeline) close(p place) {
	i := l.indexAt(p.at)
	_, repeat, next := l.around(repeatLane, p.at)
	if order, found := l.upsertOrder(i, p.at, repeat); found && l.dated && !order.Less(p.order) {
		return
	}
	if _, other, _ := l.around(deleteLane, p.at); other.ref == 0 || other.before(p) {
		l.remember(deleteLane, p, 0)
	}
	if i >= 0 && l.versions[i].to > p.at {
		l.cut(i, p.at, next)
	}
}

// open places an upsert, at whose time there is no delete. digest is that of its overwrite values.
func (l *timeline) open(c *change, digest uint32) {
	i := l.indexAt(c.at)
	before, repeat, next := l.around(repeatLane, c.at)
	if order, found := l.upsertOrder(i, c.at, repeat); found && c.order.Less(order) {
		return
	}
	if i < 0 || l.versions[i].to <= c.at {
		l.insert(i+1, c, digest, l.gapEnd(i, c.at))
		return
	}
	switch v := &l.versions[i]; {
	case v.since == c.at:
		if !c.same(&v.member, ruleHistory) {
			end := l.cut(i, c.at, next)
			v = &l.versions[i]
			v.endAt(end)
			v.values[ruleHistory], v.revised = c.values[ruleHistory], true
		}
		v.opened, v.digest, v.edited, v.stale = c.order, digest, true, v.stale || v.digest != digest
	case !c.same(&v.member, ruleHistory):
		l.moments.remove(repeat)
		v.stale = v.stale || repeat.ref != 0
		l.insert(i+1, c, digest, l.cut(i, c.at, next))
	case l.inOrder:
		if l.remember(repeatLane, c.place, digest); !c.same(&l.head, ruleOverwrite) {
			v.values[ruleStamp], v.revised = c.values[ruleStamp], true
		}
	default:
		if repeat.ref != 0 {
			before = repeat
		}
		v.stale = v.stale || digest != v.digestOf(before)
		l.remember(repeatLane, c.place, digest)
	}
}

// insert fills a free time with an upsert. If the version after it has the same values, that starts earlier.
func (l *timeline) insert(i int, c *change, digest uint32, end int64) {
	if i < len(l.versions) && l.versions[i].since == end && c.same(&l.versions[i].member, ruleHistory) {
		v := &l.versions[i]
		l.remember(repeatLane, place{v.since, v.opened}, v.digest)
		v.since, v.opened, v.digest, v.stale = c.at, c.order, digest, true
		return
	}
	l.versions = slices.Insert(l.versions, i, version{})
	v := &l.versions[i]
	v.order, v.since, v.values, v.opened, v.digest = c.order, c.at, c.values, c.order, digest
	v.endAt(end)
}

// digestOf returns the digest of a repeat, if that is in the version, and else of the version's first row.
func (v *version) digestOf(repeat moment) uint32 {
	if repeat.ref != 0 && repeat.at > v.since {
		return repeat.digest
	}
	return v.digest
}

// restamp gives a version the time of its last row that changed something.
func (l *timeline) restamp(v *version) {
	at := v.since
	for later, _, _ := l.around(repeatLane, v.to+1); later.ref != 0 && later.at > v.since; {
		earlier, _, _ := l.around(repeatLane, later.at)
		if later.digest != v.digestOf(earlier) {
			at = later.at
			break
		}
		later = earlier
	}
	if stamp := l.stamps.valueOf(at); !bytes.Equal(stamp, v.values[ruleStamp]) {
		v.values[ruleStamp], v.revised = stamp, true
	}
}
