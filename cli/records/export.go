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
	Key         *string `json:"key,omitempty"`
	KeyBase64   []byte  `json:"keyBase64,omitempty"`
	Value       *string `json:"value,omitempty"`
	ValueBase64 []byte  `json:"valueBase64,omitempty"`
	ExpiresAt   *string `json:"expiresAt,omitempty"`
}

// AppendExported adds a key's line to an export. A zero expiresAt means never.
func AppendExported(export, key, value []byte, expiresAt time.Time) ([]byte, error) {
	var line exported
	if !expiresAt.IsZero() {
		line.ExpiresAt = new(expiresAt.UTC().Format(time.RFC3339Nano))
	}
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
	record := Record{Key: line.KeyBase64, Value: line.ValueBase64, ExpiresAt: new(time.Time)}
	if line.Key != nil {
		record.Key = []byte(*line.Key)
	}
	if line.Value != nil {
		record.Value = []byte(*line.Value)
	}
	if hasHalfACharacter(object) {
		return Record{}, errHalfACharacter
	}
	if line.ExpiresAt == nil {
		return record, nil
	}
	// Databases and date(1) write a space for the T, and shorter offsets.
	for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
		at, err := time.Parse("2006-01-02T15:04:05"+zone, strings.Replace(strings.TrimSpace(*line.ExpiresAt), " ", "T", 1))
		if *record.ExpiresAt = at.UTC(); err == nil && record.ExpiresAt.Year() >= 1 && record.ExpiresAt.Year() <= 9999 {
			return record, nil
		}
	}
	return Record{}, fmt.Errorf("expiresAt is %.40q, but must be a time with its zone, such as 2030-01-02T03:04:05Z", *line.ExpiresAt)
}

func notExported(cause error) error {
	why := strings.TrimPrefix(cause.Error(), "json: ")
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](cause); ok {
		why = mismatch.Field + " is not a string"
	}
	return fmt.Errorf("not a record of this version's kaiso export (%.200s); for other JSON, name the key's field with --key", why)
}
