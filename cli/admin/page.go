package admin

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"kaiso.dev/kaiso/cli/terminal"
	"kaiso.dev/kaiso/internal/size"
)

// page lines up the cells of adjacent rows.
type page struct{ *tabwriter.Writer }

func newPage(w io.Writer) page { return page{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (p page) row(cells ...string) { fmt.Fprintln(p, strings.Join(each(cells, terminal.Escape), "\t")) }

func (p page) line(format string, arguments ...any) { p.row(fmt.Sprintf(format, arguments...)) }

func bytesOrDash(count uint64) string {
	if count == 0 {
		return "-"
	}
	return size.Bytes(count).String()
}
