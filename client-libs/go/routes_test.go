package kaiso

import (
	"fmt"
	"strings"
	"testing"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestTheGreaterEpochTakesEachRoutingKey(t *testing.T) {
	// A shard is ID@EPOCH:START-END.
	parse := func(text string) *kaisov1.KeyspaceRoutes {
		routes := &kaisov1.KeyspaceRoutes{}
		for field := range strings.FieldsSeq(text) {
			start, end, _ := strings.Cut(field[4:], "-")
			routes.Shards = append(routes.Shards,
				&kaisov1.ShardRoute{ShardId: uint64(field[0] - '0'), Epoch: uint64(field[2] - '0'), Start: []byte(start), End: []byte(end)})
		}
		return routes
	}
	for _, c := range [][3]string{
		{"", "1@1:-", "1@1:-"},
		{"1@1:-", "1@2:-m 2@2:m-", "1@2:-m 2@2:m-"},
		{"1@3:-g 3@3:g-m 2@2:m-", "1@2:-m 2@3:m-t 4@3:t-", "1@3:-g 3@3:g-m 2@3:m-t 4@3:t-"},
		{"1@1:-", "3@3:g-m", "1@1:-g 3@3:g-m 1@1:m-"},
		{"1@2:-g", "3@3:m-t", "1@2:-g 3@3:m-t"},
	} {
		for _, order := range [][2]string{{c[0], c[1]}, {c[1], c[0]}} {
			var got []string
			for _, s := range latestShards(parse(order[0]), parse(order[1])) {
				got = append(got, fmt.Sprintf("%d@%d:%s-%s", s.ShardId, s.Epoch, s.Start, s.End))
			}
			if strings.Join(got, " ") != c[2] {
				t.Errorf("%q gave %v, want %s", order, got, c[2])
			}
		}
	}
}
