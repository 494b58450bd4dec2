package verify

import (
	"fmt"
	"strings"
)

func describeOperation(input, _ any) string { return fmt.Sprint(input) }

func describeState(state any) string {
	var keys []string
	for key, c := range state.(group) {
		text := sighting{key, c.value, c.version}.String()
		if c.unseen && c.value.form != absent {
			text += " or later"
		}
		keys = append(keys, text)
	}
	return strings.Join(keys, ", ")
}

func (v value) String() string {
	switch v.form {
	case absent:
		return "absent"
	case counter:
		return fmt.Sprint(v.number)
	case padded:
		return fmt.Sprintf("%d:...", v.number)
	default:
		return "bytes that nobody wrote"
	}
}

func (s sighting) String() string {
	if s.value.form == absent {
		return fmt.Sprintf("%c absent", keyName(s.key))
	}
	return fmt.Sprintf("%c=%s v%d", keyName(s.key), s.value, s.version)
}

func (r read) String() string {
	if len(r) == 1 {
		return "get -> " + r[0].String()
	}
	return fmt.Sprint("scan -> ", []sighting(r))
}

func (s step) String() string {
	text := [...]string{
		put:       fmt.Sprintf("put %c=%s", keyName(s.key), s.value),
		remove:    fmt.Sprintf("delete %c", keyName(s.key)),
		increment: fmt.Sprintf("add %d to %c", s.value.number, keyName(s.key)),
	}[s.action]
	return text + [...]string{
		ifAbsent: " if absent", ifPresent: " if present", ifVersion: fmt.Sprintf(" if v%d", s.version),
	}[s.condition]
}

func (w write) String() string {
	var steps []string
	for _, s := range w.steps {
		steps = append(steps, s.String())
	}
	text := strings.Join(steps, "; ")
	if w.batch {
		text = "batch(" + text + ")"
	}
	return text + " -> " + [...]string{
		applied:         fmt.Sprint(w.results),
		conditionFailed: fmt.Sprintf("step %d met v%d", w.refusedAt, w.currentVersion),
		notCounter:      fmt.Sprintf("step %d met no counter", w.refusedAt),
		open:            "may have applied",
	}[w.outcome]
}
