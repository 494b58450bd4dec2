package transfer

import (
	"context"

	"kaiso.dev/kaiso/internal/size"
)

// Pace returns a function that waits until so many more bytes are within a rate, of which 0 is no limit.
// It is safe for concurrent use.
func Pace(perSecond size.Bytes) func(ctx context.Context, bytes int) error {
	return newThrottle(perSecond).wait
}
