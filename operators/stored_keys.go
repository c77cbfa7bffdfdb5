package operators

// StoredKeys returns the origin of the values under which a step files its state. It is empty if there are none.
func StoredKeys(config Config, l *Lineage) (keys Origin) {
	switch c := config.(type) {
	case *Aggregator:
		return l.In.ofAll(c.GroupBy)
	case *Rank:
		return l.In.ofAll(c.GroupBy)
	case *Pivot:
		return l.In.ofAll(c.GroupBy)
	case *Expression:
		return l.In.ofAll(c.GroupBy)
	case *Deduplicate:
		return l.In.ofAll(c.Key)
	case *Dimension:
		return l.In.ofAll(c.Key)
	case *Joiner:
		for _, pair := range c.Match {
			keys = keys.With(l.Master.Of(pair.Key.Value), l.In.Of(pair.Value.Value))
		}
	}
	return keys
}
