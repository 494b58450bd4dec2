package records

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"kaiso.dev/kaiso/internal/limits"
)

type pairLog []string

func (p *pairLog) Put(r Record) error         { *p = append(*p, string(r.Key)+"="+string(r.Value)); return nil }
func (p *pairLog) LeaveOut(place, why string) { *p = append(*p, place+": "+why) }
func (*pairLog) Note(_, _ string)             {}

func TestPairsGoOnPastOneThatIsTooLargeAndNoticeACut(t *testing.T) {
	var dump []byte
	for _, pair := range [][2]string{{"big", strings.Repeat("v", limits.ValueBytes+1)}, {"", "1"}, {"b", "2"}} {
		dump = binary.LittleEndian.AppendUint32(dump, uint32(len(pair[0])))
		dump = binary.LittleEndian.AppendUint32(dump, uint32(len(pair[1])))
		dump = append(dump, pair[0]+pair[1]...)
	}
	var got pairLog
	want := pairLog{`key "big": ` + valueTooLarge(limits.ValueBytes+1), `key "": the key is empty`, "b=2"}
	if err := ReadPairs(bytes.NewReader(dump), &got); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	for cut := 1; cut < 10; cut++ {
		if ReadPairs(bytes.NewReader(dump[:len(dump)-cut]), &got) == nil {
			t.Errorf("%d missing bytes went unnoticed", cut)
		}
	}
}
