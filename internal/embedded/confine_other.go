//go:build !linux

package embedded

// confine leaves it to the grants in confined.xml.
func confine(childSpec) error { return nil }
