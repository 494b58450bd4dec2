package yamldoc

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// check walks a node beside the type that it will fill. The library's own strict mode
// names Go types in place of paths, suggests nothing, and cuts 1.5 down to 1.
// It respells the names and values that the library would not take as they were typed.
func (d Document) check(node *yaml.Node, into reflect.Type, path string) error {
	node = resolve(node)
	for into.Kind() == reflect.Pointer {
		into = into.Elem()
	}
	kind := into.Kind()
	switch {
	case isNull(node):
		return nil
	case into == reflect.TypeFor[yaml.Node]():
		return nil
	case kind == reflect.Interface:
		keepAsTyped(node)
		return nil
	case reflect.PointerTo(into).Implements(reflect.TypeFor[yaml.Unmarshaler]()):
		return d.checkValue(node, into, path)
	case kind == reflect.Struct || kind == reflect.Map:
		return d.checkMapping(node, into, path)
	case kind != reflect.Slice:
		return d.checkValue(node, into, path)
	case node.Kind != yaml.SequenceNode:
		return d.errorAt(node, path, "expected a list, found %s", describeNode(node))
	}
	for i, item := range node.Content {
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		if isNull(item) {
			return d.errorAt(item, itemPath, "the item is empty: fill it in or remove it")
		}
		if err := d.check(item, into.Elem(), itemPath); err != nil {
			return err
		}
	}
	return nil
}

func (d Document) checkValue(node *yaml.Node, into reflect.Type, path string) error {
	value := reflect.New(into)
	_, custom := value.Interface().(yaml.Unmarshaler)
	whole := value.Elem().CanInt() || value.Elem().CanUint()
	bare := yaml.Node{Kind: yaml.ScalarNode, Value: node.Value}
	if !custom && into.Kind() != reflect.String && node.Style&quoted != 0 && !isNull(&bare) {
		node.Tag, node.Style = bare.ShortTag(), 0
	}
	err := node.Decode(value.Interface())
	_, mismatch := errors.AsType[*yaml.TypeError](err)
	switch {
	case !custom && (whole || value.Elem().CanFloat()) && leadingZero.MatchString(node.Value):
		return d.errorAt(node, path, "%.64q could be decimal or octal: leave out the leading zero", node.Value)
	case err != nil && (custom || !mismatch):
		return d.errorAt(node, path, "%w", err)
	case err != nil || whole && !custom && node.ShortTag() == "!!float":
		return d.errorAt(node, path, "expected %s, found %s", describeType(value.Elem()), describeNode(node))
	}
	return nil
}

func (d Document) checkMapping(node *yaml.Node, into reflect.Type, path string) error {
	if node.Kind != yaml.MappingNode {
		return d.errorAt(node, path, "expected fields (name: value), found %s", describeNode(node))
	}
	var fields map[string]reflect.Type
	if into.Kind() == reflect.Struct {
		fields = fieldsOf(into)
	}
	firstLine := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		for name := range fields {
			if fields[key.Value] == nil && sameName(key.Value, name) {
				key.Value = name
			}
		}
		if line, repeated := firstLine[key.Value]; repeated {
			return d.errorAt(key, path, "the field %.64q is repeated: it is also on line %d", key.Value, line)
		}
		firstLine[key.Value] = key.Line
		if err := d.checkField(key, value, into, path); err != nil {
			return err
		}
	}
	return nil
}

func (d Document) checkField(key, value *yaml.Node, owner reflect.Type, path string) error {
	if key.ShortTag() == "!!merge" {
		if value.Kind == yaml.SequenceNode {
			owner = reflect.SliceOf(owner)
		}
		return d.check(value, owner, path)
	}
	if owner.Kind() == reflect.Map {
		return d.check(value, owner.Elem(), fmt.Sprintf("%s[%.64q]", path, key.Value))
	}
	fields := fieldsOf(owner)
	into, known := fields[key.Value]
	if !known {
		return d.errorAt(key, path, "unknown field %.64q: %s", key.Value, suggest(key.Value, slices.Sorted(maps.Keys(fields))))
	}
	path = strings.TrimPrefix(path+"."+key.Value, ".")
	// A template's unset variable leaves this behind, and must not pass for a wish for the default.
	if isNull(value) && value.Value == "" && isScalar(into) {
		return d.errorAt(key, path, "the value is missing: give one, or remove the field")
	}
	return d.check(value, into, path)
}

func isScalar(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		return isScalar(t.Elem())
	}
	return !slices.Contains([]reflect.Kind{reflect.Struct, reflect.Map, reflect.Slice, reflect.Interface}, t.Kind())
}

func fieldsOf(owner reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for field := range owner.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if strings.Contains(options, "inline") {
			maps.Copy(fields, fieldsOf(field.Type))
		} else if field.IsExported() && name != "-" {
			fields[cmp.Or(name, strings.ToLower(field.Name))] = field.Type
		}
	}
	return fields
}

func describeType(value reflect.Value) string {
	switch {
	case value.Type() == reflect.TypeFor[time.Duration]():
		return "a duration such as 90s, 15m or 720h"
	case value.Kind() == reflect.Bool:
		return "true or false"
	case value.CanInt():
		return fmt.Sprintf("a whole number of at most %d bits", value.Type().Bits())
	case value.CanUint():
		return fmt.Sprintf("a whole number from 0 to %d", ^uint64(0)>>(64-value.Type().Bits()))
	case value.CanFloat():
		return "a number"
	}
	return "text"
}

func describeNode(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return "fields"
	case yaml.SequenceNode:
		return "a list"
	}
	if node.Style&quoted != 0 {
		return fmt.Sprintf("the quoted text %.64q", node.Value)
	}
	return fmt.Sprintf("%.64q", node.Value)
}

func suggest(unknown string, known []string) string {
	nearest, least := "", min(len(unknown)/2, 4)+1
	for _, name := range known {
		if distance := editDistance(strings.ToLower(unknown), strings.ToLower(name)); distance < least {
			nearest, least = name, distance
		}
	}
	if nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "the fields here are " + strings.Join(known, ", ")
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
