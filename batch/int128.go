package batch

// Int128 is a two's-complement integer.
type Int128 struct {
	Lo uint64
	Hi int64
}

// Wide widens v.
func Wide(v int64) Int128 { return Int128{Lo: uint64(v), Hi: v >> 63} }

// Less reports whether a < b.
func (a Int128) Less(b Int128) bool { return a.Hi < b.Hi || a.Hi == b.Hi && a.Lo < b.Lo }
