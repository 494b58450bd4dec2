package yamldoc

import (
	"strings"
	"testing"
)

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		"\ufeff---\r\nWait: 90s\r\nlabels: {rack: 007}\r\ndevices:\r\n- &a {path: a, capacity: 1Ki}\r\n- {<<: [*a], path: b}\r\n",
		"threads: '3'\n---\n", "Title\nthreads: 010\n", "a: &a [*a]", "? [a]\n: !!binary aGk=\n", "labels:\n\ta: “b”",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, target := range []any{new(config), new(map[string]any)} {
			if err := Decode("my.yaml", strings.NewReader(text), target); err != nil && !strings.Contains(err.Error(), "my.yaml") {
				t.Fatalf("the error names no file: %v", err)
			}
		}
	})
}
