package resource

import (
	"fmt"
	"slices"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Selectors see these beside a node's or a keyspace's own labels.
const (
	NameLabel = "kaiso.dev/name"
	ZoneLabel = "kaiso.dev/zone"
)

const maxSelectorValues = 256

// Labelled is what a selector looks at.
type Labelled struct {
	Name, Zone string
	Labels     map[string]string
}

func (l Labelled) label(key string) (value string, present bool) {
	switch key {
	case NameLabel:
		return l.Name, true
	case ZoneLabel:
		return l.Zone, l.Zone != ""
	}
	value, present = l.Labels[key]
	return value, present
}

// Selects tells whether all of a selector's terms hold. A nil selector has none.
func Selects(selector *kaisov1.LabelSelector, l Labelled) bool {
	for key, wanted := range selector.GetMatchLabels() {
		if value, present := l.label(key); !present || value != wanted {
			return false
		}
	}
	for _, term := range selector.GetMatchExpressions() {
		value, found := l.label(term.Key)
		if takesValues(term) {
			found = found && slices.Contains(term.Values, value)
		}
		if found != (term.Operator == "In" || term.Operator == "Exists") {
			return false
		}
	}
	return true
}

func takesValues(term *kaisov1.LabelRequirement) bool {
	return term.Operator == "In" || term.Operator == "NotIn"
}

func validateSelector(path string, selector *kaisov1.LabelSelector) *fieldError {
	if err := validateLabels(path+".matchLabels", selector.GetMatchLabels()); err != nil {
		return err
	}
	if terms := len(selector.GetMatchExpressions()); terms > maxLabels {
		return invalid(path+".matchExpressions", "%d expressions are more than the limit of %d", terms, maxLabels)
	}
	values := 0
	for i, term := range selector.GetMatchExpressions() {
		path := fmt.Sprintf("%s.matchExpressions[%d]", path, i)
		switch values += len(term.Values); {
		case !labelNamePattern.MatchString(term.Key):
			return invalid(path+".key", "found %.70q: give the name of a label", term.Key)
		case !takesValues(term) && term.Operator != "Exists" && term.Operator != "DoesNotExist":
			return invalid(path+".operator", "found %.64q: use In, NotIn, Exists or DoesNotExist", term.Operator)
		case takesValues(term) != (len(term.Values) > 0):
			return invalid(path+".values", "In and NotIn need values, and Exists and DoesNotExist take none")
		case values > maxSelectorValues:
			return invalid(path+".values", "a selector lists at most %d values: give the group a label of its own", maxSelectorValues)
		}
		for _, value := range term.Values {
			if err := validateLabels(path+".values", map[string]string{term.Key: value}); err != nil {
				return err
			}
		}
	}
	return nil
}
