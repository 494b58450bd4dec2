package conformance_test

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var (
	byteFields    = []string{"key", "value", "keys", "sortedKeys", "start", "end", "prefix", "sortKey", "loadId"}
	decimalFields = []string{"delta", "ifVersion"}
)

// variables holds what the steps of a case may name as $name.
type variables object

// expand turns the notation of a case into that of the drivers. field is the name that the value stands under.
func (v variables) expand(field string, value any) any {
	switch value := value.(type) {
	case object:
		if count, repeats := value["repeat"].(int); repeats {
			items := make([]any, count)
			for i := range items {
				v["i"] = fmt.Sprintf("%05d", i)
				items[i] = v.expand(field, value["of"])
			}
			return items
		}
		expanded := object{}
		for name, inner := range value {
			expanded[name] = v.expand(name, inner)
		}
		return expanded
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = v.expand(field, item)
		}
		return items
	case string:
		return scalar(field, v.substitute(value))
	}
	return scalar(field, value)
}

// substitute keeps the type of a variable that stands alone.
func (v variables) substitute(text string) any {
	if name, found := strings.CutPrefix(text, "$"); found && v[name] != nil {
		return v[name]
	}
	return os.Expand(text, func(name string) string {
		if v[name] == nil {
			panic("a case uses $" + name + ", which is not set")
		}
		return fmt.Sprint(v[name])
	})
}

func scalar(field string, value any) any {
	switch {
	case slices.Contains(byteFields, field):
		return driverBytes(fmt.Sprint(value))
	case slices.Contains(decimalFields, field):
		return fmt.Sprint(value)
	}
	return value
}

func driverBytes(notation string) string {
	bytes := []byte(notation)
	switch form, rest, _ := strings.Cut(notation, ":"); form {
	case "fill":
		return rest + "*120"
	case "hex":
		bytes = must(hex.DecodeString(rest))
	case "random":
		bytes = make([]byte, must(strconv.Atoi(rest)))
		must(rand.NewChaCha8([32]byte{}).Read(bytes))
	}
	return base64.StdEncoding.EncodeToString(bytes)
}

// must is for what fails only if a case or the harness is written wrongly.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// summarize adds the fields that cases find easier to speak of than whole lists.
func summarize(answer object) {
	entries, _ := answer["entries"].([]any)
	var keys []any
	for _, entry := range entries {
		keys = append(keys, entry.(object)["key"])
	}
	answer["keys"] = keys
	answer["sortedKeys"] = slices.SortedFunc(slices.Values(keys), func(a, b any) int {
		plain := func(key any) []byte { bytes, _ := base64.StdEncoding.DecodeString(key.(string)); return bytes }
		return slices.Compare(plain(a), plain(b))
	})
	if parts, _ := answer["parts"].([]any); len(parts) > 0 {
		answer["firstPart"], answer["lastPart"] = parts[0], parts[len(parts)-1]
	}
	counters, _ := answer["counters"].([]any)
	distinct := map[any]bool{}
	for _, counter := range counters {
		distinct[counter] = true
	}
	answer["distinct"] = len(distinct)
}

// mismatch says how got differs from what a case wants. It looks only at the fields that the case names.
func mismatch(path string, want, got any) error {
	switch want := want.(type) {
	case object:
		fields, _ := got.(object)
		for _, name := range slices.Sorted(maps.Keys(want)) {
			if holds, isTest := test(name, want[name], got); isTest && !holds {
				return fmt.Errorf("%s is %.300s, which fails {%s: %v}", path, fmt.Sprint(got), name, want[name])
			} else if isTest {
				continue
			}
			if err := mismatch(path+"."+name, want[name], fields[name]); err != nil {
				return err
			}
		}
		if fields["error"] != nil && want["error"] == nil {
			return fmt.Errorf("%s failed: %v", path, fields["error"])
		}
	case []any:
		items, _ := got.([]any)
		if len(items) != len(want) {
			return fmt.Errorf("%s has %d items, and %d are wanted: %.300s", path, len(items), len(want), fmt.Sprint(items))
		}
		for i := range want {
			if err := mismatch(fmt.Sprintf("%s[%d]", path, i), want[i], items[i]); err != nil {
				return err
			}
		}
	default:
		isZero := want == nil || want == "" || want == false || want == 0 && !strings.HasSuffix(path, ".batchIndex")
		if fmt.Sprint(got) != fmt.Sprint(want) && (got != nil || !isZero) {
			return fmt.Errorf("%s is %.300s, and %.300s is wanted", path, fmt.Sprint(got), fmt.Sprint(want))
		}
	}
	return nil
}

func test(name string, operand, got any) (holds, isTest bool) {
	number := func(value any) int64 { n, _ := strconv.ParseInt(fmt.Sprint(value), 10, 64); return n }
	switch text := fmt.Sprint(got); name {
	case "above":
		return number(got) > number(operand), true
	case "below":
		return number(got) < number(operand), true
	case "matches":
		return got != nil && regexp.MustCompile(operand.(string)).MatchString(text), true
	case "lacks":
		return !strings.Contains(text, operand.(string)), true
	}
	return false, false
}

func TestTheHarnessSeesEachKindOfMismatch(t *testing.T) {
	got := object{"version": "7", "list": []any{"a", object{"error": object{"message": "a secret"}}}}
	failure := func(want object) object { return object{"list": []any{"a", object{"error": want}}} }
	if err := mismatch("", failure(object{"timedOut": false, "message": object{"matches": "sec"}}), got); err != nil {
		t.Error(err)
	}
	for _, want := range []object{
		{"version": 0}, {"version": object{"above": 7}}, {"version": object{"below": 7}}, {"absent": true},
		{"list": []any{"a"}}, {"list": []any{"a", object{}}}, failure(object{"batchIndex": 0}),
		failure(object{"message": object{"matches": "other"}}), failure(object{"message": object{"lacks": "secret"}}),
	} {
		if mismatch("", want, got) == nil {
			t.Errorf("%v passes for %v", got, want)
		}
	}
}
