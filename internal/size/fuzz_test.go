package size

import (
	"fmt"
	"math"
	"testing"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"0", "4096", "512Mi", "1.5 GiB", "2GB", "7.99EiB", "1,5GiB", "99999999999999999999.9ZB"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := Parse(text)
		if err != nil {
			return
		}
		if exact, err := Parse(fmt.Sprint(uint64(parsed))); err != nil || exact != parsed {
			t.Fatalf("%d reads back as %d, %v", parsed, exact, err)
		}
		if shown, err := Parse(parsed.String()); err == nil && math.Abs(float64(shown)-float64(parsed)) > 0.051*float64(parsed) {
			t.Fatalf("%d is shown as %s", parsed, parsed)
		}
	})
}
