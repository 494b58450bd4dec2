package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

const (
	// The other screen, with no cursor, and with long lines cut and not wrapped.
	enter, leave             = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"
	home, clearLine, clearOn = "\x1b[H", "\x1b[2K", "\x1b[J"
	usualRows                = 24
)

// Interrupt is the key Ctrl-C, which is no signal while a Screen is open.
const Interrupt = '\x03'

// Screen is a whole terminal, drawn again and again.
type Screen struct {
	// Keys has what is typed, if the input is a terminal too.
	Keys <-chan byte

	out     *os.File
	restore func()
}

// OpenScreen takes over a terminal until Close. Is must hold for out.
func OpenScreen(in io.Reader, out io.Writer) *Screen {
	keys := make(chan byte)
	s := &Screen{Keys: keys, out: out.(*os.File), restore: func() {}}
	if file, is := in.(*os.File); is {
		if state, err := term.MakeRaw(int(file.Fd())); err == nil {
			s.restore = func() { _ = term.Restore(int(file.Fd()), state) } // It fails only if the terminal is gone.
			go func() {
				for key := []byte{0}; ; keys <- key[0] {
					if _, err := file.Read(key); err != nil {
						return
					}
				}
			}()
		}
	}
	fmt.Fprint(s.out, enter)
	return s
}

// Rows is the height now.
func (s *Screen) Rows() int {
	if _, rows, err := term.GetSize(int(s.out.Fd())); err == nil && rows > 0 {
		return rows
	}
	return usualRows
}

// Draw shows as many lines as fit. The text must be escaped.
func (s *Screen) Draw(text string) {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	fmt.Fprint(s.out, home+clearLine+strings.Join(lines[:min(len(lines), s.Rows())], "\r\n"+clearLine)+clearOn)
}

// Close gives the terminal back as it was.
func (s *Screen) Close() {
	fmt.Fprint(s.out, leave)
	s.restore()
}
