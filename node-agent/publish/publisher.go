package publish

import (
	"context"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// These three count periods. An unchanged node's report is published too, to find out whether the
	// registration still stands. A replica's figures are published soon if they have moved, and otherwise late.
	unchangedAfter           = 10
	figuresSoon, figuresLate = 2, 30
	// A quiet shard's calls a second waver by this much, and mean nothing by it.
	callsNoise = 16
	// These two keep a write within one transaction.
	maxWrites     = 128
	maxWriteBytes = 512 * size.KiB
)

// publisher keeps one registration's reports in etcd current: the node's, and one for each replica.
type publisher struct {
	Node
	client     *clientv3.Client
	registered []clientv3.Cmp
	wroteAt    time.Time

	reported   *kaisov1.NodeReport
	reportedAt time.Time
	// replicas is nil while what etcd holds is not known.
	replicas map[etcdschema.Key[*kaisov1.ShardReport]]published
}

type published struct {
	report *kaisov1.ShardReport
	at     time.Time
}

// publish writes what has changed. Unless it is to be whole, it leaves all that is not urgent for later.
func (p *publisher) publish(ctx context.Context, whole bool) error {
	// Taken first and written last, the node's report never claims an assignment that the replicas' do not show.
	report := p.Report()
	writes, err := p.replicaWrites(ctx, whole)
	if err != nil {
		return err
	}
	if urgent(p.reported, report) || whole && (!proto.Equal(report, p.reported) || time.Since(p.reportedAt) >= unchangedAfter*p.period()) {
		writes = append(writes, etcdschema.Reports.Key(p.Record.NodeId).Put(report))
		p.reported, p.reportedAt = report, time.Now()
	}
	for len(writes) > 0 {
		n := 0
		for bytes := 0; n < min(len(writes), maxWrites) && bytes < int(maxWriteBytes); n++ {
			bytes += len(writes[n].ValueBytes())
		}
		if _, err := p.commit(ctx, writes[:n]...); err != nil {
			p.reported, p.replicas = nil, nil
			return err
		}
		writes = writes[n:]
	}
	return nil
}

// urgent tells whether a node's report has news of this node alone. An assignment is news to all nodes at once.
func urgent(last, next *kaisov1.NodeReport) bool {
	return last.GetSickness() != next.Sickness || !slices.Equal(last.GetProblems(), next.Problems) ||
		!proto.Equal(last.GetProfileResult(), next.ProfileResult) ||
		last.GetStorage().GetScheme().GetVersion() != next.Storage.GetScheme().GetVersion()
}

func (p *publisher) commit(ctx context.Context, writes ...clientv3.Op) (revision int64, err error) {
	p.wroteAt = time.Now()
	if revision, err = etcdschema.Commit(ctx, p.client, p.registered, writes...); err == nil && revision == 0 {
		err = errUnregistered
	}
	return revision, err
}

// replicaWrites notes as published what it returns.
func (p *publisher) replicaWrites(ctx context.Context, withFigures bool) (writes []clientv3.Op, _ error) {
	table, last := etcdschema.Replicas.Of(p.Record.NodeId), p.replicas
	if last == nil {
		stored, err := etcdschema.List(ctx, p.client, string(table))
		if err != nil {
			return nil, err
		}
		last = map[etcdschema.Key[*kaisov1.ShardReport]]published{}
		for path := range stored.Under(string(table)) {
			key := etcdschema.Key[*kaisov1.ShardReport](path)
			last[key] = published{report: key.In(stored)}
		}
	}
	p.replicas = make(map[etcdschema.Key[*kaisov1.ShardReport]]published, len(last))
	period := p.period()
	for _, report := range p.Replicas() {
		key := table.ID(report.Shard.GetShardId())
		entry := last[key]
		delete(last, key)
		var age float64
		if withFigures {
			age = float64(time.Since(entry.at)) / float64(period)
		}
		if due(entry.report, report, age) {
			entry, writes = published{proto.CloneOf(report), time.Now()}, append(writes, key.Put(report))
		}
		p.replicas[key] = entry
	}
	for key := range last {
		writes = append(writes, key.Delete())
	}
	return writes, nil
}

// due tells whether a replica's report is worth a write: at once if more than its figures have changed.
// The age of the last is in periods.
func due(last, next *kaisov1.ShardReport, age float64) bool {
	if proto.Equal(last, next) {
		return false
	}
	if last == nil || !sameState(last, next) {
		return true
	}
	if moved(last.Bytes, next.Bytes, 0) || moved(last.CallsPerSecond, next.CallsPerSecond, callsNoise) || len(next.LaggingReplicaIds) > 0 {
		return age >= figuresSoon
	}
	return age >= figuresLate
}

func sameState(last, next *kaisov1.ShardReport) bool {
	state := proto.CloneOf(next)
	state.AppliedIndex, state.Bytes, state.CallsPerSecond = last.AppliedIndex, last.Bytes, last.CallsPerSecond
	if len(state.SplitKey) > 0 && len(last.SplitKey) > 0 {
		state.SplitKey = last.SplitKey
	}
	return proto.Equal(state, last)
}

func moved(last, next, noise uint64) bool {
	return max(last, next)-min(last, next) > max(last/8, noise)
}
