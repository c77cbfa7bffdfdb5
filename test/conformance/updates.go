package conformance

import "strings"

func followsUpdates(f *feed) {
	c := newChangeFeed(f, map[string]*strategy{
		"partial":      {partial: true},
		"skipping":     {partial: true, onMissing: "skip", onExisting: "skip"},
		"strict":       {onMissing: "dead_letter", onExisting: "dead_letter"},
		"no_inserts":   {partial: true, onMissing: "dead_letter"},
		"first_rows":   {unflagged: true, onExisting: "skip"},
		"never_filled": {unflagged: true, onMissing: "skip"},
	})
	// Many changes of a key in one commit, and then few.
	for _, changes := range []int{200, 20} {
		c.send(changes)
		c.Run()
		c.check()
	}
}

func refusesUpdates(f *feed) {
	f.Topic("in", 1)
	f.define(topicSource("ports: {id: bigint, a: string}"), f.target("updated", "src", "key: [id]", "update: [a]"))
	if _, err := f.Try(); err == nil || !strings.Contains(err.Error(), "update") && !strings.Contains(err.Error(), "key") {
		f.T.Errorf("a target with update gave %v", err)
	}
}

// leavesOtherColumnsAlone has a load fill a table after two feeds' records were written. Each feed then updates one column.
func leavesOtherColumnsAlone(f *feed) {
	name, ports := f.Name, f.ports(changePorts)
	become := func(suffix string, steps ...string) {
		f.Name, f.Env["NAME"] = name+suffix, name+suffix
		f.define(steps...)
	}
	updater := func(port, fields string) {
		become("_"+port, topicSource("ports: {id: bigint not null, "+port+": string}"),
			f.target("shared", "src", "key: [id], update: ["+port+"]", fields))
	}
	updater("b", "on_missing: dead_letter")
	forB := f.Topic("in", 1)
	forB.Send(`{"id":1,"b":"b1"}`, `{"id":2}`, `{"id":4,"b":"early"}`)
	updater("a", "on_missing: pass")
	f.Topic("in", 1).Send(`{"id":1,"a":"a1"}`, `{"id":4,"a":"a4"}`)

	become("_load", "{name: src, source: {file: rows.csv, ports: {id: bigint not null, a: string, b: string}}}",
		f.target("shared", "src", "key: [id]"))
	f.WriteFile("rows.csv", "id,a,b\n1,x,y\n2,x,y\n3,x,y\n")
	f.Run()
	updater("b", "on_missing: dead_letter")
	f.Run()
	updater("a", "on_missing: pass")
	f.Run()
	f.expect("shared", ports,
		[]Row{{"id": "1", "a": "a1", "b": "b1"}, {"id": "2", "a": "x"}, {"id": "3", "a": "x", "b": "y"}, {"id": "4", "a": "a4"}})

	updater("b", "on_missing: dead_letter")
	forB.Send(`{"id":1,"b":"b2"}`, `{"id":4,"b":"b4"}`)
	f.Run()
	f.expect("shared", ports,
		[]Row{{"id": "1", "a": "a1", "b": "b2"}, {"id": "2", "a": "x"}, {"id": "3", "a": "x", "b": "y"}, {"id": "4", "a": "a4", "b": "b4"}})
	f.expectLetters([]string{"shared missing 0:2"})
}
