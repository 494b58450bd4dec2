// Package dashboard drives the dashboard with Chromium, and `kaiso top` and `kaiso doctor` beside it.
package dashboard

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"kaiso.dev/kaiso/e2e/rig"
)

type fields = map[string]any

// browser is one tab. It speaks the DevTools protocol itself, since these few calls would not repay compiling a
// client for all of it. A script's error, a breach of the content policy or a request to another origin fails the test.
type browser struct {
	t       *testing.T
	origin  string
	in, out *os.File
	replies *bufio.Reader
	calls   int
	session string
}

func newBrowser(t *testing.T, origin string, flags ...string) *browser {
	t.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("KAISO_CHROMIUM"), "chromium"))
	if err != nil {
		t.Fatalf("%v: install Chromium (on Debian, `apt-get install chromium`), or name it in KAISO_CHROMIUM", err)
	}
	// Its helpers may outlive it by a moment, and write there. That would fail the cleanup of a t.TempDir.
	profile, err := os.MkdirTemp("", "kaiso-chromium-")
	rig.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(profile) })
	flags = append(flags, "--headless", "--remote-debugging-pipe", "--user-data-dir="+profile, "--disable-gpu", "--disable-dev-shm-usage",
		"--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE "+rig.Host, "--password-store=basic")
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	b := &browser{t: t, origin: origin}
	theirIn, in, err := os.Pipe()
	rig.Must(t, err)
	out, theirOut, err := os.Pipe()
	rig.Must(t, err)
	b.in, b.out, b.replies = in, out, bufio.NewReader(out)
	command := exec.Command(program, flags...)
	command.Env = append(os.Environ(), "XDG_CONFIG_HOME="+profile, "XDG_CACHE_HOME="+profile)
	command.ExtraFiles, command.SysProcAttr = []*os.File{theirIn, theirOut}, &syscall.SysProcAttr{Setpgid: true}
	rig.Must(t, command.Start())
	theirIn.Close()
	theirOut.Close()
	t.Cleanup(func() {
		in.Close() // It ends with the pipe.
		hung := time.AfterFunc(10*time.Second, func() { _ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) })
		_ = command.Wait()
		hung.Stop()
		out.Close()
	})

	var tab struct{ TargetID, SessionID string }
	rig.Must(t, b.try("Target.createTarget", fields{"url": "about:blank"}, &tab))
	rig.Must(t, b.try("Target.attachToTarget", fields{"targetId": tab.TargetID, "flatten": true}, &tab))
	b.session = tab.SessionID
	for _, domain := range []string{"Log", "Runtime", "Network"} {
		b.call(domain+".enable", nil)
	}
	b.call("Emulation.setFocusEmulationEnabled", fields{"enabled": true})
	b.emulate(1440, "light")
	return b
}

func (b *browser) try(method string, params fields, result any) error {
	b.t.Helper()
	b.calls++
	request := fields{"id": b.calls, "method": method}
	if params != nil {
		request["params"] = params
	}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	text, err := json.Marshal(request)
	rig.Must(b.t, err)
	_, err = b.in.Write(append(text, 0))
	rig.Must(b.t, cmp.Or(err, b.out.SetReadDeadline(time.Now().Add(rig.Patience))))
	for {
		text, err := b.replies.ReadBytes(0)
		if err != nil {
			b.t.Fatalf("Chromium did not answer %s: %v", method, err)
		}
		var message struct {
			ID                    int
			Method                string
			Result, Error, Params json.RawMessage
		}
		rig.Must(b.t, json.Unmarshal(text[:len(text)-1], &message))
		switch {
		case message.ID != b.calls:
			b.judge(message.Method, message.Params)
		case message.Error != nil:
			return fmt.Errorf("%s: %s", method, message.Error)
		default:
			return json.Unmarshal(message.Result, result)
		}
	}
}

func (b *browser) judge(event string, params json.RawMessage) {
	var details struct {
		Entry   struct{ Source, Level string }
		Request struct{ URL string }
	}
	_ = json.Unmarshal(params, &details) // Other events have other fields.
	if event == "Runtime.exceptionThrown" ||
		event == "Log.entryAdded" && details.Entry.Level == "error" && details.Entry.Source != "network" ||
		event == "Network.requestWillBeSent" && !strings.HasPrefix(details.Request.URL, b.origin) {
		b.t.Errorf("%s: %.1000s", event, params)
	}
}

func (b *browser) call(method string, params fields) {
	b.t.Helper()
	rig.Must(b.t, b.try(method, params, new(any)))
}

func (b *browser) open(fragment string) {
	b.t.Helper()
	b.call("Page.navigate", fields{"url": b.origin + fragment})
}

func (b *browser) emulate(width int, colors string) {
	b.t.Helper()
	b.call("Emulation.setDeviceMetricsOverride", fields{"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false})
	b.call("Emulation.setEmulatedMedia", fields{"features": []fields{{"name": "prefers-color-scheme", "value": colors}}})
}

// eval returns the zero value while the page is loading, or lacks what the script needs.
func eval[T any](b *browser, script string) T {
	b.t.Helper()
	var reply struct{ Result struct{ Value T } }
	_ = b.try("Runtime.evaluate", fields{"expression": script, "returnByValue": true}, &reply)
	return reply.Result.Value
}

func (b *browser) await(condition string) {
	b.t.Helper()
	rig.Eventually(b.t, condition, func() error {
		if !eval[bool](b, "Boolean("+condition+")") {
			return fmt.Errorf("the page reads:\n%s", eval[string](b, "document.body.innerText"))
		}
		return nil
	})
}

// awaitText waits until an element holds some texts, as they are written before any style.
func (b *browser) awaitText(selector string, texts ...string) {
	b.t.Helper()
	list, _ := json.Marshal(texts)
	b.await(fmt.Sprintf("%s.every(text => document.querySelector(%q).textContent.includes(text))", list, selector))
}

// rows returns the cells of the table with a label.
func (b *browser) rows(label string) [][]string {
	b.t.Helper()
	return eval[[][]string](b, fmt.Sprintf(
		`[...document.querySelectorAll('.scroller[aria-label=%q] tbody tr')].map(row => [...row.cells].map(cell => cell.textContent.trim()))`, label))
}

func (b *browser) press(key string) {
	b.t.Helper()
	event := fields{"type": "keyDown", "key": key, "windowsVirtualKeyCode": map[string]int{"Tab": 9, "Enter": 13, "End": 35, "ArrowLeft": 37}[key]}
	if key == "Enter" {
		event["text"] = "\r"
	}
	b.call("Input.dispatchKeyEvent", event)
	event["type"] = "keyUp"
	b.call("Input.dispatchKeyEvent", event)
}

// tabTo presses Tab until the focus is on a link or control with a label that begins so.
func (b *browser) tabTo(label string) {
	b.t.Helper()
	// What has the focus can change with the figures, so it goes round the page more than once.
	for range 300 {
		b.press("Tab")
		if strings.HasPrefix(eval[string](b, `(e => e.matches("a, button, input") ? e.ariaLabel ?? e.textContent : "")(document.activeElement)`), label) {
			return
		}
	}
	b.t.Fatalf("Tab does not reach %q", label)
}

// follow takes a link by the keyboard. It tries again if the link's row has moved meanwhile, and lost the focus.
func (b *browser) follow(label string) {
	b.t.Helper()
	from := eval[string](b, "location.hash")
	rig.Eventually(b.t, "the link "+label, func() error {
		b.tabTo(label)
		if b.press("Enter"); eval[string](b, "location.hash") == from {
			return errors.New("it leads nowhere")
		}
		return nil
	})
}

func (b *browser) enter(text string) {
	b.t.Helper()
	b.call("Input.insertText", fields{"text": text})
	b.press("Enter")
}

// review requires that the page fits a wide and a narrow screen, in light and in dark.
// With KAISO_SCREENSHOTS, it saves each in that folder.
func (b *browser) review(name string) {
	b.t.Helper()
	for _, screen := range []struct {
		width              int
		colors, background string
	}{{360, "dark", "rgb(14, 16, 20)"}, {1440, "light", "rgb(245, 246, 248)"}} {
		b.emulate(screen.width, screen.colors)
		b.await(fmt.Sprintf("(page => innerWidth == %d && page.scrollWidth <= page.clientWidth && getComputedStyle(page).backgroundColor == %q)(document.documentElement)",
			screen.width, screen.background))
		if folder := os.Getenv("KAISO_SCREENSHOTS"); folder != "" {
			var shot struct{ Data []byte }
			area := fields{"x": 0, "y": 0, "width": screen.width, "height": eval[int](b, "document.documentElement.scrollHeight"), "scale": 1}
			rig.Must(b.t, b.try("Page.captureScreenshot", fields{"clip": area, "captureBeyondViewport": true}, &shot))
			rig.Must(b.t, os.WriteFile(filepath.Join(folder, name+"-"+screen.colors+".png"), shot.Data, 0o644))
		}
	}
}
