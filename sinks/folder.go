package sinks

import (
	"context"
	"errors"
	"time"
)

// Folder is a Sink that gains files, whose rows nothing can tell apart or take back. Its Writer is a Roller.
type Folder interface {
	// FilesSince names the files that any feed has put there since a time.
	FilesSince(ctx context.Context, since time.Time) ([]string, error)
}

// Roller is a Writer that holds rows over several commits, and needs further ones to put them in a file.
// Its bookmark is one line. After a rebuild, shard 0 gets the lines of all shards.
type Roller interface {
	// Due reports whether it needs a commit, even one with no rows.
	Due() bool
	// Flush makes it Due until it holds nothing.
	Flush()
}

// ErrReopen is the error of a Cut that has found something which another owner of the shard may have done. The shard is taken anew.
var ErrReopen = errors.New("the target is not as its writer has left it")
