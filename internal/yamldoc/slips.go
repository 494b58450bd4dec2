package yamldoc

import (
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// This file knows the slips of typing that YAML would read as something else, or refuse in its own words.

const (
	noBreakSpace = "\u00a0"
	quoted       = yaml.SingleQuotedStyle | yaml.DoubleQuotedStyle
)

var (
	leadingZero = regexp.MustCompile(`^[-+]?0[0-9_]+$`)
	curlyQuotes = regexp.MustCompile(`^[“”„‘’]`)
)

// hints are tried in order on the lines of a file that is not valid YAML.
var hints = []struct {
	line *regexp.Regexp
	fix  string
}{
	{regexp.MustCompile(`^ *[\t\x{a0}]|[:-]\x{a0}`), "use plain spaces in place of tabs and no-break spaces"},
	{regexp.MustCompile("^\\s*```"), "remove the Markdown fence"},
	{regexp.MustCompile(`^\s*(;|//)`), "begin a comment with #"},
	{regexp.MustCompile(`^[^\s:#\-\[\]{}][^:]*$`), "write a field as name: value, and begin a title or comment with #"},
}

// explain adds the likely cause to the library's error, whose line may be far from it.
func explain(text string, cause error) string {
	problem, lines := strings.TrimPrefix(cause.Error(), "yaml: "), strings.Split(text, "\n")
	for _, hint := range hints {
		for i, line := range lines {
			if line = strings.TrimRight(line, "\r"); hint.line.MatchString(line) && !strings.HasPrefix(strings.TrimSpace(line), "#") {
				return fmt.Sprintf("%s; line %d is %.60q: %s", problem, i+1, line, hint.fix)
			}
		}
	}
	return problem
}

// slipIn tells what a word processor did to an unquoted scalar, or returns "".
func slipIn(node *yaml.Node) string {
	switch {
	case node.Kind != yaml.ScalarNode || node.Style != 0:
		return ""
	case strings.HasPrefix(node.Value, noBreakSpace) || strings.HasSuffix(node.Value, noBreakSpace) ||
		strings.Contains(node.Value, ":"+noBreakSpace):
		return "has a no-break space: use a plain one"
	case curlyQuotes.MatchString(node.Value):
		return `begins with a curly quote: use "`
	}
	return ""
}

// sameName ignores letter case and stray spaces.
func sameName(typed, name string) bool { return strings.EqualFold(strings.TrimSpace(typed), name) }

// keepAsTyped marks as text the scalars that would not be written back as they were typed, such as 007 and 1.10.
func keepAsTyped(node *yaml.Node) {
	node = resolve(node)
	var value any
	if tag := node.ShortTag(); (tag == "!!int" || tag == "!!float" || tag == "!!bool" || tag == "!!timestamp") &&
		node.Decode(&value) == nil && fmt.Sprint(value) != node.Value {
		node.Tag = "!!str"
	}
	for _, child := range node.Content {
		keepAsTyped(child)
	}
}
