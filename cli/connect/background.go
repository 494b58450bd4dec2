package connect

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

// backgroundTimeout is the default for each call of a long job, which a busy cluster serves last.
const backgroundTimeout = 2 * time.Minute

// For checks the flags and returns a copy. That of a command in the background has low priority
// and more time, unless the user has chosen.
func (f *Flags) For(command *cobra.Command, inBackground bool) (*Flags, error) {
	if f.Timeout <= 0 {
		return nil, fmt.Errorf("--timeout must be positive, not %v", f.Timeout)
	}
	chosen := *f
	if inBackground && !command.Flags().Changed("low-priority") {
		chosen.LowPriority = true
	}
	if inBackground && !command.Flags().Changed("timeout") {
		chosen.Timeout = backgroundTimeout
	}
	return &chosen, nil
}
