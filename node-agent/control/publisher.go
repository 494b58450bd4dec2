package control

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// An unchanged node's report is published too, to find out whether the registration still stands.
	maxReportGap = 10 * time.Second
	// A replica's figures are published after figuresSoon if they have moved by an eighth, and otherwise after figuresLate.
	figuresSoon, figuresLate = 2 * time.Second, 30 * time.Second
	// These two keep a write within one transaction.
	maxWrites     = 128
	maxWriteBytes = 512 * size.KiB
)

// publisher keeps one registration's reports in etcd current: the node's, and one for each replica.
type publisher struct {
	*link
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

// publish writes what has changed. Unless it is to be whole, it leaves the node's own figures for later.
func (p *publisher) publish(ctx context.Context, whole bool) error {
	// Taken first and written last, the node's report never claims an assignment that the replicas' do not show.
	var report *kaisov1.NodeReport
	if whole || clip(p.Shards.Sickness()) != p.reported.GetSickness() {
		report = p.report()
	}
	writes, err := p.replicaWrites(ctx)
	if err != nil {
		return err
	}
	if report != nil && (!proto.Equal(report, p.reported) || time.Since(p.reportedAt) >= maxReportGap) {
		writes = append(writes, etcdschema.Reports.Key(p.nodeID).Put(report))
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

func (p *publisher) commit(ctx context.Context, writes ...clientv3.Op) (revision int64, err error) {
	p.wroteAt = time.Now()
	if revision, err = etcdschema.Commit(ctx, p.client, p.registered, writes...); err == nil && revision == 0 {
		err = errUnregistered
	}
	return revision, err
}

// replicaWrites notes as published what it returns.
func (p *publisher) replicaWrites(ctx context.Context) (writes []clientv3.Op, _ error) {
	table, last := etcdschema.Replicas.Of(p.nodeID), p.replicas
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
	for _, report := range p.Shards.Report() {
		key := table.ID(report.Shard.GetShardId())
		entry := last[key]
		delete(last, key)
		if !proto.Equal(report, entry.report) {
			report = proto.CloneOf(report)
			if report.Problem = clip(report.Problem); due(entry.report, report, time.Since(entry.at)) {
				entry, writes = published{report, time.Now()}, append(writes, key.Put(report))
			}
		}
		p.replicas[key] = entry
	}
	for key := range last {
		writes = append(writes, key.Delete())
	}
	return writes, nil
}

// due tells whether a replica's report is worth a write: at once if more than its figures have changed.
func due(last, next *kaisov1.ShardReport, age time.Duration) bool {
	if last == nil {
		return true
	}
	state := proto.CloneOf(next)
	state.AppliedIndex, state.Bytes, state.CallsPerSecond = last.AppliedIndex, last.Bytes, last.CallsPerSecond
	if len(state.SplitKey) > 0 && len(last.SplitKey) > 0 {
		state.SplitKey = last.SplitKey
	}
	switch {
	case !proto.Equal(state, last):
		return true
	case moved(last.Bytes, next.Bytes) || moved(last.CallsPerSecond, next.CallsPerSecond) || len(next.LaggingReplicaIds) > 0:
		return age >= figuresSoon && !proto.Equal(next, last)
	}
	return age >= figuresLate && !proto.Equal(next, last)
}

func moved(last, next uint64) bool { return max(last, next)-min(last, next) > last/8 }
