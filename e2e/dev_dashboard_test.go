package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestDevNamesItsDashboard(t *testing.T) {
	d := newDev(t).up()
	url := *d.manifest().Dashboard
	if got, want := d.stdout.String(), fmt.Sprintf("ready %s\ndashboard %s\n", d.endpoint, url); got != want {
		t.Fatalf("it printed %q; want %q", got, want)
	}
	serves := func(path, text string) {
		eventually(t, url+path+" to hold "+text, func() bool {
			response, err := http.Get(url + path)
			if err != nil {
				return false
			}
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			return strings.Contains(string(body), text)
		})
	}
	serves("licenses.txt", "uplot")
	d.killAndAwaitRestart("controller")
	serves("api/fleet", `"name":"agent-1"`)
}
