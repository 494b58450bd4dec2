package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// exported is one line of an export. Reading refuses fields that it does not know, so a
// later version's additions are never dropped in silence.
type exported struct {
	Key         *string   `json:"key,omitempty"`
	KeyBase64   []byte    `json:"keyBase64,omitempty"`
	Value       *string   `json:"value,omitempty"`
	ValueBase64 []byte    `json:"valueBase64,omitempty"`
	ExpiresAt   time.Time `json:"expiresAt,omitzero"`
}

// AppendExported adds a key's line to an export. A zero expiresAt means never.
func AppendExported(export, key, value []byte, expiresAt time.Time) ([]byte, error) {
	line := exported{ExpiresAt: expiresAt.UTC()}
	line.Key, line.KeyBase64 = textOrBinary(key)
	line.Value, line.ValueBase64 = textOrBinary(value)
	export, err := appendJSON(export, line)
	return append(export, '\n'), err
}

func textOrBinary(data []byte) (*string, []byte) {
	if utf8.Valid(data) {
		return new(string(data)), nil
	}
	return nil, data
}

// appendJSON leaves <, > and & as they are, and escapes every control character: encoding/json
// lets those from DEL to U+009F through, and terminals obey some of them.
func appendJSON(to []byte, value any) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return to, err
	}
	text := bytes.TrimSuffix(encoded.Bytes(), []byte("\n"))
	for {
		at := bytes.IndexFunc(text, func(char rune) bool { return char >= 0x7f && char <= 0x9f })
		if at < 0 {
			return append(to, text...), nil
		}
		char, size := utf8.DecodeRune(text[at:])
		to, text = fmt.Appendf(append(to, text[:at]...), `\u%04x`, char), text[at+size:]
	}
}

// appendString is appendJSON for a string, and quick for one that needs no escape.
func appendString(to []byte, text string) []byte {
	if !strings.ContainsFunc(text, func(char rune) bool { return char < ' ' || char > '~' || char == '"' || char == '\\' }) {
		return append(append(append(to, '"'), text...), '"')
	}
	to, _ = appendJSON(to, text) // A string always encodes.
	return to
}

func decodeExported(object []byte) (Record, error) {
	var line exported
	decoder := json.NewDecoder(bytes.NewReader(object))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&line); err != nil {
		return Record{}, notExported(err)
	}
	if (line.Key == nil) == (line.KeyBase64 == nil) || (line.Value == nil) == (line.ValueBase64 == nil) {
		return Record{}, notExported(errors.New("it needs one of key and keyBase64, and one of value and valueBase64"))
	}
	record := Record{Key: line.KeyBase64, Value: line.ValueBase64, ExpiresAt: &line.ExpiresAt}
	if line.Key != nil {
		record.Key = []byte(*line.Key)
	}
	if line.Value != nil {
		record.Value = []byte(*line.Value)
	}
	if hasHalfACharacter(object) {
		return Record{}, errHalfACharacter
	}
	return record, nil
}

func notExported(cause error) error {
	why := strings.TrimPrefix(cause.Error(), "json: ")
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](cause); ok {
		why = mismatch.Field + " is not a string"
	}
	if _, ok := errors.AsType[*time.ParseError](cause); ok {
		return errors.New("expiresAt must be a time such as 2030-01-02T03:04:05Z")
	}
	return fmt.Errorf("not a record of this version's kaiso export (%.200s); for other JSON, name the key's field with --key", why)
}
