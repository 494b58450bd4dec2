// Package released checks that the names which programs rely on outlive the release that had them.
package released

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/node-agent/agent"
)

const checkout, list = "../..", "names.txt"

// With KAISO_KEEP_SET, this version's names join the list.
func TestNoReleasedNameIsGone(t *testing.T) {
	names := slices.Concat(configFields("config ", reflect.TypeFor[agent.Config]()), resourceFields(t), metrics(t), goSymbols(t))
	names = append(names, paths("value ", parse(t, filepath.Join(checkout, "charts/kaiso/values.yaml")))...)
	for _, program := range []string{"kaiso", "kaiso-agent", "kaiso-controller", "kaiso-operator"} {
		names = append(names, commandLine(t, program, nil)...)
	}
	for name := range strings.Lines(string(read(t, list))) {
		if name = strings.TrimSpace(name); !slices.Contains(names, name) {
			t.Errorf("a release had %s, and this version lacks it", name)
		}
	}
	if os.Getenv("KAISO_KEEP_SET") != "" && !t.Failed() {
		slices.Sort(names)
		if err := os.WriteFile(list, []byte(strings.Join(slices.Compact(names), "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func parse(t *testing.T, path string) (document map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal(read(t, path), &document); err != nil {
		t.Fatal(err)
	}
	return document
}

func output(t *testing.T, program string, arguments ...string) string {
	t.Helper()
	text, err := exec.Command(program, arguments...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, arguments, err, text)
	}
	return string(text)
}

// matches returns each match's first group, after a prefix.
func matches(prefix, pattern, text string) (names []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		names = append(names, prefix+match[1])
	}
	return names
}

func commandLine(t *testing.T, program string, words []string) []string {
	help, _, _ := strings.Cut(output(t, rig.Program(t, program), slices.Concat(words, []string{"--help"})...), "\nGlobal Flags:")
	command := strings.Join(slices.Concat([]string{"command", program}, words), " ")
	names := append(matches(command+" ", `(?m)^ +(?:-\w, )?(--[\w-]+)`, help), command)
	names = slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, " --help") })
	for _, section := range matches("", `(?s)Available Commands:\n(.*?)\n\n`, help) {
		for _, word := range matches("", `(?m)^  (\S+)`, section) {
			names = append(names, commandLine(t, program, slices.Concat(words, []string{word}))...)
		}
	}
	return names
}

func configFields(prefix string, of reflect.Type) (names []string) {
	for of.Kind() == reflect.Pointer || of.Kind() == reflect.Slice {
		of = of.Elem()
	}
	if of.Kind() != reflect.Struct {
		return nil
	}
	for field := range of.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" && name != "model" {
			names = slices.Concat(names, []string{prefix + name}, configFields(prefix+name+".", field.Type))
		}
	}
	return names
}

func paths(prefix string, value any) (names []string) {
	fields, _ := value.(map[string]any)
	for name, field := range fields {
		names = slices.Concat(names, []string{prefix + name}, paths(prefix+name+".", field))
	}
	return names
}

// Kubernetes's own types, which a pool embeds, are Kubernetes's to keep.
var embedded = regexp.MustCompile(`\.(affinity|tolerations|resources|conditions|topologySpreadConstraints)\.`)

func schemaFields(prefix string, schema any) (names []string) {
	node, _ := schema.(map[string]any)
	if items, isList := node["items"]; isList {
		return schemaFields(prefix, items)
	}
	properties, _ := node["properties"].(map[string]any)
	for name, field := range properties {
		names = slices.Concat(names, []string{prefix + name}, schemaFields(prefix+name+".", field))
	}
	return slices.DeleteFunc(names, embedded.MatchString)
}

func resourceFields(t *testing.T) (names []string) {
	files, _ := filepath.Glob(filepath.Join(checkout, "charts/kaiso/crds/*.yaml"))
	for _, file := range files {
		spec := parse(t, file)["spec"].(map[string]any)
		for _, each := range spec["versions"].([]any) {
			version := each.(map[string]any)
			prefix := "resource " + version["name"].(string) + " " + spec["names"].(map[string]any)["kind"].(string) + " "
			names = append(names, schemaFields(prefix, version["schema"].(map[string]any)["openAPIV3Schema"])...)
		}
	}
	return names
}

// Another test holds the manual to the metrics that are served.
func metrics(t *testing.T) (names []string) {
	for line := range strings.Lines(string(read(t, filepath.Join(checkout, "docs/telemetry.md")))) {
		if cells := strings.Split(line, " | "); len(cells) > 1 && !strings.Contains(line, "(diagnostic)") {
			names = append(names, matches("metric ", "`((?:kaiso|rpc)[_.][\\w.]+)`", cells[0])...)
		}
	}
	return slices.DeleteFunc(names, regexp.MustCompile(`kaiso\.(raft|engine)\.`).MatchString) // Those are spans.
}
