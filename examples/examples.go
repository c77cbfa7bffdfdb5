// Package examples holds runnable topologies. The binary embeds the one that its demo runs.
package examples

import "embed"

// Sales holds the demo's topology and schema, in the folder sales.
//
//go:embed sales/sales.yaml sales/order.avsc
var Sales embed.FS
