package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
)

// decodeKeyed keeps an object as it was typed, less the space between its tokens.
func decodeKeyed(object []byte, keyField string) (Record, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(object, &fields); err != nil {
		return Record{}, err
	}
	if _, isExact := fields[keyField]; !isExact {
		names := slices.Sorted(maps.Keys(fields))
		switch found := findName(names, keyField); len(found) {
		case 0:
			return Record{}, fmt.Errorf("no field is named %q; the record has %s", keyField, listNames(names))
		case 1:
			keyField = names[found[0]]
		default:
			return Record{}, fmt.Errorf("--key %q could mean field %.100q or %.100q: give its exact spelling", keyField, names[found[0]], names[found[1]])
		}
	}
	if isRepeated(object, keyField) {
		return Record{}, fmt.Errorf("the field %q is given twice", keyField)
	}
	key := fields[keyField]
	switch key[0] {
	case '"':
		if hasHalfACharacter(key) {
			return Record{}, errHalfACharacter
		}
		var text string
		if err := json.Unmarshal(key, &text); err != nil {
			return Record{}, err
		}
		key = keyOfText(text)
	case 'n':
		key = nil
	case '{', '[', 't', 'f':
		return Record{}, fmt.Errorf("the field %q must be a string or a number to be a key", keyField)
	}
	var value bytes.Buffer
	err := json.Compact(&value, object)
	return Record{Key: key, Value: value.Bytes()}, err
}

// keyOfText takes a key of spaces alone for the empty cell that it looks like.
func keyOfText(text string) []byte {
	if key := []byte(text); len(bytes.TrimSpace(key)) > 0 {
		return key
	}
	return nil
}

// isRepeated reports whether a valid object has two fields of a name, of which encoding/json keeps the last.
func isRepeated(object []byte, name string) bool {
	if bytes.Count(object, appendString(nil, name)) < 2 {
		return false
	}
	count, decoder := 0, json.NewDecoder(bytes.NewReader(object))
	for _, err := decoder.Token(); err == nil && decoder.More(); err = decoder.Decode(new(json.RawMessage)) {
		if field, _ := decoder.Token(); field == name {
			count++
		}
	}
	return count > 1
}

var (
	errHalfACharacter = errors.New(`an escape from \ud800 to \udfff lacks its other half, so it stands for no character`)
	// escapes captures a surrogate that is not one of a pair.
	escapes = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f])|\\.`)
)

// hasHalfACharacter finds what encoding/json would turn into U+FFFD, making different keys the same.
func hasHalfACharacter(text []byte) bool {
	if !bytes.Contains(text, []byte(`\ud`)) && !bytes.Contains(text, []byte(`\uD`)) {
		return false
	}
	for match := escapes.FindSubmatchIndex(text); match != nil; match = escapes.FindSubmatchIndex(text) {
		if match[2] >= 0 {
			return true
		}
		text = text[match[1]:]
	}
	return false
}
