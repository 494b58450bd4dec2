// Package yamldoc decodes users' YAML files strictly. Every error names the file and the line.
package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/internal/textfile"
)

// The limits of one file. Values are counted with aliases expanded.
const (
	maxBytes  = size.MiB
	maxDepth  = 32
	maxValues = 100_000
)

// Document is one of a file's documents.
type Document struct {
	file string
	root *yaml.Node
}

// DecodeFile decodes a file of one document into the value that target points to.
// An empty file leaves the target as it is.
func DecodeFile(path string, target any) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return Decode(path, file, target)
}

// Decode is like DecodeFile, for a reader. The name is for errors.
func Decode(name string, r io.Reader, target any) error {
	documents, err := Read(name, r)
	if err != nil || len(documents) == 0 {
		return err
	}
	if len(documents) > 1 {
		return documents[1].Errorf("", "a second document begins here, but the file must hold one")
	}
	return documents[0].Decode(target)
}

// Read returns a file's documents, without the empty ones.
func Read(name string, r io.Reader) ([]Document, error) {
	text, err := io.ReadAll(io.LimitReader(textfile.NewReader(r), int64(maxBytes)+1))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	if len(text) > int(maxBytes) {
		return nil, fmt.Errorf("%s is larger than %s, the limit for a YAML file", name, maxBytes)
	}
	var documents []Document
	budget := maxValues
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s is not valid YAML: %s", name, explain(string(text), err))
		}
		document := Document{name, node.Content[0]}
		if err := document.checkNodes(document.root, 0, &budget); err != nil {
			return nil, err
		}
		if !isNull(document.root) {
			documents = append(documents, document)
		}
	}
}

// checkNodes checks what does not depend on the type that a document will fill.
func (d Document) checkNodes(node *yaml.Node, depth int, budget *int) error {
	if depth > maxDepth {
		return d.errorAt(node, "", "values are nested more than %d deep", maxDepth)
	}
	if *budget--; *budget < 0 {
		return d.errorAt(node, "", "the file holds more than %d values", maxValues)
	}
	if slip := slipIn(node); slip != "" {
		return d.errorAt(node, "", "%.64q %s", node.Value, slip)
	}
	for _, child := range resolve(node).Content {
		if err := d.checkNodes(child, depth+1, budget); err != nil {
			return err
		}
	}
	return nil
}

// Decode fills the value that target points to. It refuses unknown, repeated and empty fields.
// A field's name may be in any letter case, and a number, true or false in quotes.
func (d Document) Decode(target any) error {
	if err := d.check(d.root, reflect.TypeOf(target), ""); err != nil {
		return err
	}
	if err := d.root.Decode(target); err != nil {
		return d.Errorf("", "%w", err)
	}
	return nil
}

// Text returns the scalar at a path such as "metadata.name", or "".
func (d Document) Text(path string) string {
	if node, found := d.find(path); found {
		return node.Value
	}
	return ""
}

// Errorf makes an error about a path such as "spec.levels[2].tier", with the line of
// as much of the path as exists.
func (d Document) Errorf(path, format string, arguments ...any) error {
	node, _ := d.find(path)
	return d.errorAt(node, path, format, arguments...)
}

func (d Document) errorAt(node *yaml.Node, path, format string, arguments ...any) error {
	if path != "" {
		path += ": "
	}
	return fmt.Errorf("%s:%d: %s%w", d.file, node.Line, path, fmt.Errorf(format, arguments...))
}

func (d Document) find(path string) (node *yaml.Node, found bool) {
	node = d.root
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		parent := node
		for i, child := range parent.Content {
			if parent.Kind == yaml.SequenceNode && fmt.Sprint(i) == step ||
				parent.Kind == yaml.MappingNode && i%2 == 1 && sameName(parent.Content[i-1].Value, step) {
				node = resolve(child)
			}
		}
		if node == parent {
			return node, false
		}
	}
	return node, true
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }
