// Package conformance_test runs one set of cases on every SDK. README.md describes the cases and the drivers.
package conformance_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"kaiso.dev/kaiso/e2e/rig"
)

// headStart is how long a call runs before the actions that are to meet it. No outcome may depend on it.
const headStart = 300 * time.Millisecond

type testCase struct {
	Name, Against string
	Keyspace      object
	Steps         []step
}

type step struct {
	Do, By     string
	Meanwhile  []string
	Eventually bool
	Want       object
	Fails      any
	Save       map[string]string
	// Fields is the request, or the action's arguments.
	Fields object `yaml:",inline"`
}

// stage is what a case runs against.
type stage interface {
	// prepare sets the variables endpoints and keyspace at least, and leaves the stage whole when t ends.
	prepare(t *testing.T, c testCase, v variables)
	act(t *testing.T, action string, arguments object) object
}

func readCases(t *testing.T) (cases []testCase) {
	for _, path := range must(filepath.Glob("cases/*.yaml")) {
		var read []testCase
		decoder := yaml.NewDecoder(bytes.NewReader(must(os.ReadFile(path))))
		decoder.KnownFields(true)
		if err := decoder.Decode(&read); err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		for _, c := range read {
			c.Name = strings.TrimSuffix(filepath.Base(path), ".yaml") + ": " + c.Name
			cases = append(cases, c)
		}
	}
	return cases
}

func TestConformance(t *testing.T) {
	t.Parallel()
	all := newDrivers(t)
	stages := map[string]func() stage{
		"":         sync.OnceValue(func() stage { return startCluster(t) }),
		"secure":   sync.OnceValue(func() stage { return startSecureCluster(t) }),
		"scripted": func() stage { return &scriptedAgent{} },
	}
	for _, language := range languages {
		t.Run(language, func(t *testing.T) {
			for _, c := range readCases(t) {
				t.Run(c.Name, func(t *testing.T) {
					// A case with a keyspace or a cluster of its own is slow, so it mixes the two forms in one run.
					once := c.Keyspace != nil || c.Against == "secure" || language == "go"
					for _, async := range []bool{false, true} {
						r := run{t: t, drivers: all, language: language, stage: stages[c.Against](), async: async, mixed: once}
						if r.play(c); once {
							break
						}
					}
				})
			}
		})
	}
}

// run is one pass through a case.
type run struct {
	t            *testing.T
	drivers      drivers
	language     string
	stage        stage
	async, mixed bool

	variables variables
	// connected holds the languages that have the client "main".
	connected map[string]bool
}

func (r *run) play(c testCase) {
	r.variables, r.connected = variables{"sdk": r.language, "now": time.Now().UnixMilli()}, map[string]bool{}
	r.stage.prepare(r.t, c, r.variables)
	for i, s := range c.Steps {
		what := fmt.Sprintf("step %d (%s%v, async %t)", i+1, s.Do, cmp.Or(s.Fields["op"], ""), r.async)
		if s.Eventually {
			rig.Eventually(r.t, what, func() error { return r.take(s) })
		} else if err := r.take(s); err != nil {
			r.t.Fatalf("%s: %v", what, err)
		}
		r.async = r.async != r.mixed
	}
}

func (r *run) take(s step) error {
	fields := r.variables.expand("", s.Fields).(object)
	var answer object
	if s.Do != "" {
		answer = r.stage.act(r.t, s.Do, fields)
	} else {
		answer = r.call(cmp.Or(s.By, r.language), fields, s.Meanwhile)
	}
	summarize(answer)
	want := r.variables.expand("", s.Want).(object)
	if s.Fails != nil {
		// Unless a case says otherwise, a failure comes before the deadline and changes nothing.
		failure := object{"timedOut": false, "mayHaveApplied": false}
		if details, ok := r.variables.expand("", s.Fails).(object); ok {
			maps.Copy(failure, details)
		} else {
			failure["cause"] = s.Fails
		}
		want["error"] = failure
	}
	if err := mismatch("the answer", want, answer); err != nil {
		if failure, failed := answer["error"].(object); failed {
			return errors.Join(err, fmt.Errorf("its message: %v", failure["message"]))
		}
		return err
	}
	for name, field := range s.Save {
		r.variables[name] = answer[field]
	}
	return nil
}

func (r *run) call(language string, fields object, meanwhile []string) object {
	d := r.drivers.of(r.t, language)
	request := object{"client": "main", "keyspace": r.variables["keyspace"], "async": r.async}
	if fields["op"] == "connect" {
		request["endpoints"], request["timeoutMs"] = r.variables["endpoints"], (rig.Patience / 2).Milliseconds()
		r.connected[language] = true
	} else if !r.connected[language] {
		rig.Must(r.t, mismatch("connect", object{}, r.call(language, object{"op": "connect"}, nil)))
	}
	maps.Copy(request, fields)

	var answer object
	var err error
	var calling sync.WaitGroup
	defer calling.Wait() // An action may fail the test, and the next case needs the driver.
	calling.Go(func() { answer, err = d.call(request) })
	if len(meanwhile) > 0 {
		time.Sleep(headStart)
	}
	for _, action := range meanwhile {
		r.stage.act(r.t, action, nil)
	}
	calling.Wait()
	rig.Must(r.t, err)
	return answer
}
