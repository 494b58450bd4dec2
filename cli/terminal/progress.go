package terminal

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

const redrawEvery = 100 * time.Millisecond

// Progress counts bytes on a bar, which it draws only on a terminal. One goroutine may use it.
// A bar that cannot be drawn is no reason to stop the work, so its errors are dropped.
type Progress struct {
	output  io.Writer
	bar     *progressbar.ProgressBar
	pending int
	drawnAt time.Time
}

// UnknownTotal is the total of work whose size is not known.
const UnknownTotal = -1

// NewProgress shows no bar for quick work.
func NewProgress(output io.Writer, description string, totalBytes int64) *Progress {
	p := &Progress{output: output, drawnAt: time.Now()}
	if !Is(output) {
		return p
	}
	p.bar = progressbar.NewOptions64(cmp.Or(totalBytes, UnknownTotal),
		progressbar.OptionSetWriter(output),
		progressbar.OptionSetDescription(description),
		progressbar.OptionShowBytes(true),
		progressbar.OptionUseIECUnits(true),
		progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(20),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionClearOnFinish(),
	)
	return p
}

// Add counts bytes as done.
func (p *Progress) Add(bytes int) {
	if p.bar == nil {
		return
	}
	if p.pending += bytes; time.Since(p.drawnAt) >= redrawEvery {
		_ = p.bar.Add(p.pending)
		p.pending, p.drawnAt = 0, time.Now()
	}
}

// Println writes a line above the bar.
func (p *Progress) Println(line string) {
	p.Finish()
	fmt.Fprintln(p.output, line)
}

// Finish takes the bar off the screen.
func (p *Progress) Finish() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
