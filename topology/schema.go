package topology

import "streamer/internal/spec"

// JSONSchema describes topology files, so that editors can complete and check them.
func JSONSchema() ([]byte, error) { return spec.JSONSchema[document]("streamer topology") }
