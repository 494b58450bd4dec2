package overview

import (
	"cmp"
	"fmt"
	"slices"
)

// Severity says how soon somebody should look.
type Severity int

// From Warning on, something is wrong. With Critical, some keys are not served, or are about not to be.
const (
	OK Severity = iota
	Info
	Warning
	Critical
)

func (s Severity) String() string { return [...]string{"ok", "info", "warning", "critical"}[s] }

// MarshalText makes it a word in JSON.
func (s Severity) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Note is a finding or an event, for people.
type Note struct {
	Severity Severity `json:"severity"`
	Text     string   `json:"text"`
	// Advice says what to do, unless the text does.
	Advice string `json:"advice,omitempty"`
	// More counts the others of its kind that it stands for.
	More int `json:"more,omitempty"`
	// What it is about, if not the whole cluster.
	NodeID     string `json:"nodeId,omitempty"`
	KeyspaceID uint64 `json:"keyspaceId,omitempty"`

	// kind is the format of the text.
	kind string
}

// Notef makes a note. Those of one format and severity are of one kind.
func Notef(severity Severity, format string, arguments ...any) Note {
	return Note{Severity: severity, Text: fmt.Sprintf(format, arguments...), kind: severity.String() + format}
}

// Advise returns the note with what to do about it.
func (n Note) Advise(format string, arguments ...any) Note {
	n.Advice = fmt.Sprintf(format, arguments...)
	return n
}

// Condense puts the gravest notes first, and lets one stand for its kind where there are more than a few.
func Condense(notes []Note) (condensed []Note) {
	const few = 3
	counts, shown := map[string]int{}, map[string]bool{}
	for _, note := range notes {
		counts[note.kind]++
	}
	for _, note := range notes {
		if count := counts[note.kind]; count > few {
			if shown[note.kind] {
				continue
			}
			note.More, shown[note.kind] = count-1, true
		}
		condensed = append(condensed, note)
	}
	slices.SortStableFunc(condensed, func(a, b Note) int { return cmp.Compare(b.Severity, a.Severity) })
	return condensed
}

// Gravest is OK of no notes.
func Gravest(notes []Note) (severity Severity) {
	for _, note := range notes {
		severity = max(severity, note.Severity)
	}
	return severity
}
