package plan

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// assumedFill is a learner's bytes a second, until one has been measured.
const assumedFill = 32 * size.MiB

// byUrgency returns the shards with those that lack a working replica first, the fewest copies before more.
func (v *survey) byUrgency() []*shard {
	var short, whole []*shard
	for _, s := range v.shards {
		if s.working() < s.wanted() {
			short = append(short, s)
		} else {
			whole = append(whole, s)
		}
	}
	slices.SortStableFunc(short, func(a, b *shard) int { return cmp.Compare(a.working(), b.working()) })
	return append(short, whole...)
}

// noteFill learns from a learner that has just been promoted.
func (v *survey) noteFill(s *shard) {
	took := v.Now.Sub(s.OrderedAt.AsTime())
	if s.Record.Order.GetPromoteNodeId() == "" || took <= 0 {
		return
	}
	record, rate := v.changes.record(v.Cluster), uint64(s.weight()/took.Seconds())
	record.FillBytesPerSecond = (cmp.Or(record.FillBytesPerSecond, rate) + rate) / 2
}

// missing counts the voters that a shard must make up for, as opposed to those that it only moves.
func (v *survey) missing(s *shard) int {
	return s.wanted() - count(s.members, func(m member) bool { return m.votes() && !m.lost() && !v.dead(m) && !v.staysUnwell(s, m) })
}

func (v *survey) rebuildable(s *shard) bool { return s.leader != nil && v.whyStuck(s) == "" }

// rebuild estimates what is left, or is nil if nothing is.
func (v *survey) rebuild() *kaisov1.Rebuild {
	rebuild, sources := &kaisov1.Rebuild{}, map[*site]bool{}
	var weight float64
	targets, stuck := 1, false
	for _, s := range v.shards {
		missing := v.missing(s)
		if missing <= 0 {
			continue
		}
		rebuild.Replicas += uint32(missing)
		rebuild.Bytes += uint64(missing) * s.bytes
		weight += float64(missing) * s.weight()
		sources[s.leader], targets = true, max(targets, s.fit-s.working())
		stuck = stuck || !v.rebuildable(s)
	}
	if rebuild.Replicas == 0 {
		return nil
	}
	if !stuck {
		atOnce := min(int(rebuild.Replicas), v.maxFills(), fillsPerNode*min(len(sources), targets))
		rate := float64(cmp.Or(v.Record.GetFillBytesPerSecond(), uint64(assumedFill)))
		rebuild.TimeLeft = durationpb.New(time.Duration(weight/rate/float64(atOnce)+1) * time.Second)
	}
	return rebuild
}
