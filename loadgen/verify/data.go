package verify

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// layout makes a run's keys and values.
type layout struct {
	prefix     string
	rule       *kaisov1.GroupRule
	valueBytes int
}

// Grouped is false for the rule by which each key is its own group.
func Grouped(rule *kaisov1.GroupRule) bool { return rule.GetFields() > 0 || rule.GetPrefixBytes() > 0 }

func (l layout) keysInGroup() int {
	if Grouped(l.rule) {
		return keysPerGroup
	}
	return 1
}

// groupPrefix is long enough that the keyspace puts all keys that have it in one group.
func (l layout) groupPrefix(group int) []byte {
	name := fmt.Appendf(nil, "%s%06d", l.prefix, group)
	name = append(name, bytes.Repeat(l.rule.GetDelimiter(), int(l.rule.GetFields()))...)
	return append(name, bytes.Repeat([]byte{'-'}, max(0, int(l.rule.GetPrefixBytes())-len(name)))...)
}

func (l layout) key(group, key int) []byte { return append(l.groupPrefix(group), keyName(key)) }

func keyName(key int) byte { return 'a' + byte(key) }

func (l layout) encode(v value) []byte {
	text := strconv.AppendInt(nil, v.number, 10)
	if v.form == counter {
		return text
	}
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], uint64(v.number))
	padding := make([]byte, max(0, l.valueBytes-len(text)-1))
	_, _ = rand.NewChaCha8(seed).Read(padding) // It never fails.
	return append(append(text, ':'), padding...)
}

func (l layout) decode(stored []byte) value {
	digits, _, isPadded := bytes.Cut(stored, []byte{':'})
	v := value{form: counter}
	if isPadded {
		v.form = padded
	}
	v.number, _ = strconv.ParseInt(string(digits), 10, 64) // What does not parse does not compare equal.
	if !bytes.Equal(stored, l.encode(v)) {
		return value{form: garbled}
	}
	return v
}
