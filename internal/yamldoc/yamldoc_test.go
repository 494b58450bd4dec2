package yamldoc

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"kaiso.dev/kaiso/internal/size"
)

type device struct {
	Path     string     `yaml:"path"`
	Capacity size.Bytes `yaml:"capacity"`
}

type config struct {
	Threads int               `yaml:"threads"`
	Wait    time.Duration     `yaml:"wait"`
	Labels  map[string]string `yaml:"labels"`
	Devices []device          `yaml:"devices"`
}

func TestDecodesAnchorsAndWindowsText(t *testing.T) {
	text := "\ufeff---\r\nwait: 90s\r\nlabels: {rack: 7}\r\ndevices:\r\n- &a {path: a, capacity: 1Ki}\r\n- {<<: *a, path: b}\r\n---\r\n"
	var got config
	want := config{Wait: 90 * time.Second, Labels: map[string]string{"rack": "7"}, Devices: []device{{"a", 1024}, {"b", 1024}}}
	if err := Decode("f", strings.NewReader(text), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestNamesMayHaveAnyCaseAndNumbersQuotes(t *testing.T) {
	documents, err := Read("f", strings.NewReader("THREADS : '3'\n'Wait ': \"90s\"\nLabels: {Rack: 007, rack: b}\ndevices:\n"))
	if err != nil || documents[0].Text("threads") != "3" {
		t.Fatalf("got %v, %v", documents, err)
	}
	var got config
	want := config{Threads: 3, Wait: 90 * time.Second, Labels: map[string]string{"Rack": "007", "rack": "b"}}
	if err := documents[0].Decode(&got); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestUntypedValuesAreKeptAsTyped(t *testing.T) {
	var got map[string]any
	want := map[string]any{"a": []any{"007", "1.10", "2030-01-02", "TRUE", 7, 1.5, true}}
	err := Decode("f", strings.NewReader("a: [007, 1.10, 2030-01-02, TRUE, 7, 1.5, true]"), &got)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, %v", got, err)
	}
}

func TestRefusals(t *testing.T) {
	laughs := "a0: &a0 [x, x]\n"
	for i := range 25 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for _, test := range []struct{ text, want string }{
		{"devices:\n- path: a\n  capasity: 1", `f:3: devices[0]: unknown field "capasity": did you mean "capacity"?`},
		{"zone: a", "the fields here are devices, labels, threads, wait"},
		{"devices: [{<<: {size: 1}}]", `unknown field "size"`},
		{"threads: 1\nthreads: 2", `f:2: the field "threads" is repeated: it is also on line 1`},
		{"threads: 1.5", `f:1: threads: expected a whole number`},
		{"threads: ''", `found the quoted text ""`},
		{"threads: '1.5'", "expected a whole number"},
		{"threads: 010", "could be decimal or octal"},
		{"threads: 1\nThreads: 2", `f:2: the field "threads" is repeated`},
		{"devices:\n- path: # none", "f:2: devices[0].path: the value is missing"},
		{"labels: {zone: “a”}", "begins with a curly quote"},
		{"labels:\n  zone: a\u00a0", "f:2: \"a\\u00a0\" has a no-break space"},
		{"devices:\n\u00a0\u00a0threads: 1", "has a no-break space"},
		{"threads:\u00a01", "has a no-break space"},
		{"My settings\n\nthreads: 1", `line 1 is "My settings": write a field as name: value`},
		{"labels:\n  a: b\n  c: d\n  e:\u00a0f # g\n  h: i", "line 4 is"},
		{"; mine\nthreads: 1", "begin a comment with #"},
		{"```yaml\nthreads: 1\n```", "remove the Markdown fence"},
		{"labels:\n\ta: b", "in place of tabs"},
		{"wait: 30", "expected a duration"},
		{"devices: a", "expected a list"},
		{"devices:\n-\n", "the item is empty"},
		{"devices:\n- capacity: lots", `f:2: devices[0].capacity: "lots" is not a size`},
		{"threads: 1\n---\nthreads: 2", "f:3: a second document"},
		{"threads: [", "f is not valid YAML: line 1"},
		{"\"\\e[2J\": 1", `"\x1b[2J"`},
		{strings.Repeat("[", 50) + strings.Repeat("]", 50), "nested more than 32 deep"},
		{"a: &a [*a]", "nested more than 32 deep"},
		{laughs, "more than 100000 values"},
		{strings.Repeat("#", 2<<20), "larger than 1MiB"},
	} {
		if err := Decode("f", strings.NewReader(test.text), &config{}); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%.40q: got %v; want %s", test.text, err, test.want)
		}
	}
}
