package lookup

// Tables returns the tables that the lookup reads, as far as feeds can fill them.
func (d *Definition) Tables() []Table { return d.tables }

// Changed makes each Find that begins from now on, on any shard, see all that its tables have now. Any goroutine may call it.
func (d *Definition) Changed() {
	if d.mirror != nil {
		d.mirror.news.Add(1)
	} else if d.sql != nil {
		d.sql.news.Add(1)
	}
}

// Followed reports whether Changed has been called.
func (d *Definition) Followed() bool {
	return d.mirror != nil && d.mirror.news.Load() > 0 || d.sql != nil && d.sql.news.Load() > 0
}

// ReadFrom makes the lookup read another table in place of one of its Tables.
func (d *Definition) ReadFrom(table string, other Substitute) {
	if d.mirror != nil {
		d.mirror.readFrom(table, other)
	} else {
		d.sql.readFrom(table, other)
	}
}
