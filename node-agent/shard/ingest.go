package shard

import (
	"bytes"
	"errors"
	"slices"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/chunk"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// writtenKey, in store.State, holds the ID of the one load that may keep its versions. It is empty after any other write.
	writtenKey = "w"
	// versionsPerMs ties a chunk's version to the shard's time. So a later load's versions are above
	// those of the keyspace that it replaces, and no version read there fits a key here by chance.
	versionsPerMs = 1000
	// groupSlackBytes is room for the state that goes with a chunk.
	groupSlackBytes = 4 << 10
	// presenceReads is how many keys are looked up at once.
	presenceReads = 1024
)

// ingest adds a chunk to the group, which holds no other command. An error means that a read failed.
func (m *machine) ingest(request *kaisov1.IngestRequest, defaultTTLMs int64) (*kaisov1.Reply, error) {
	covered, err := m.coverageOf(request.LoadId)
	if err != nil {
		return nil, err
	}
	response, end, fresh := m.sift(request.Records, covered)
	if response.Taken == 0 {
		return Failure(moved(m.descriptor)), nil
	}
	if covered = covered.with(routing.Span{Start: request.Start, End: end}); len(covered) > maxLoadSpans {
		return Failure(apierror.Limit("load_gaps",
			"the load has left %d gaps in this shard: start each chunk where the one before it ends", maxLoadSpans)), nil
	}
	if request.KeepVersions && len(fresh) > 0 {
		if writer, err := readOne(m.instance, store.State, []byte(writtenKey)); err == nil && !bytes.Equal(writer.Value, request.LoadId) {
			return Failure(apierror.Invalid("shard %d has taken other writes, so a kept version could be below one that its key has had: "+
				"load into a new keyspace", m.descriptor.ShardId)), nil
		} else if err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	if keepsPresentKeys(request) {
		if fresh, err = absentOf(m.instance, fresh, m.timeMs, response); err != nil {
			return nil, err
		}
	}
	if len(fresh) > 0 {
		m.writes.Grow(len(request.Records) + groupSlackBytes)
		m.putRecords(fresh, request, defaultTTLMs)
	}
	m.saveCoverage(request.LoadId, covered)
	return &kaisov1.Reply{Response: &kaisov1.Reply_Ingest{Ingest: response}}, nil
}

func keepsPresentKeys(request *kaisov1.IngestRequest) bool {
	return request.GetIfAbsent() || request.GetKeepVersions()
}

// sift takes the records that lie in the shard, up to `end`, and returns those that are not yet covered.
func (m *machine) sift(packed []byte, covered coverage) (response *kaisov1.IngestResponse, end []byte, fresh []chunk.Record) {
	response, bounds := &kaisov1.IngestResponse{}, SpanOf(m.descriptor)
	var last []byte
	for _, record := range chunk.All(packed) {
		if !bounds.Contains(record.RoutingKey) {
			break
		}
		response.Taken, last = response.Taken+1, record.RoutingKey
		for len(covered) > 0 && bytes.Compare(covered[0].End, last) <= 0 {
			covered = covered[1:]
		}
		if len(covered) == 0 || !covered[0].Contains(last) {
			fresh = append(fresh, record)
		}
	}
	return response, routing.After(last), fresh
}

// absentOf returns the records whose keys are absent, and counts the others.
func absentOf(instance *store.Instance, records []chunk.Record, timeMs int64, counts *kaisov1.IngestResponse) (absent []chunk.Record, _ error) {
	reads := store.Reads{NoValues: true}
	for some := range slices.Chunk(records, presenceReads) {
		reads.Reset()
		for _, record := range some {
			reads.Add(store.Data, record.RoutingKey)
		}
		if err := instance.Get(&reads); err != nil {
			return nil, err
		}
		for i, record := range some {
			switch entry, err := reads.Result(i); {
			case err == nil && !expired(entry, timeMs):
				counts.Present++
				counts.PresentBytes += uint64(record.Bytes())
			case err == nil || errors.Is(err, store.ErrNotFound):
				absent = append(absent, record)
			default:
				return nil, err
			}
		}
	}
	return absent, nil
}

func (m *machine) putRecords(records []chunk.Record, request *kaisov1.IngestRequest, defaultTTLMs int64) {
	if m.ingesting, m.loadBytes = true, request.ExpectedBytes; request.KeepVersions {
		m.writes.Put(store.State, []byte(writtenKey), request.LoadId, store.Header{})
	} else {
		m.noteWritten()
		m.version = max(m.version+1, uint64(m.timeMs)*versionsPerMs)
	}
	t := transaction{counters: m.counters, defaultTTLMs: defaultTTLMs}
	defaultExpiryMs := t.expiryMs(nil, store.Entry{})
	for _, record := range records {
		header := store.Header{Version: m.version, WrittenAtMs: m.timeMs, ExpiresAtMs: defaultExpiryMs}
		if request.KeepVersions {
			header.Version, m.version = record.Version, max(m.version, record.Version)
		}
		if record.Expiry != chunk.Default {
			header.ExpiresAtMs = record.Expiry.Ms()
		}
		m.writes.Put(store.Data, record.RoutingKey, record.Value, header)
	}
}

func (m *machine) noteWritten() {
	if !m.written {
		m.written = true
		m.writes.Put(store.State, []byte(writtenKey), nil, store.Header{})
	}
}

// write hands the group to the engine. A chunk's tables are durable at once, so its state goes in with them.
func (m *machine) write() error {
	if !m.ingesting {
		return m.instance.Apply(&m.writes, m.timeMs)
	}
	err := m.instance.Ingest(&m.writes, m.loadBytes)
	m.ingesting = err != nil
	return err
}

// chunkDamage is Damage, for a chunk.
func (s *Shard) chunkDamage(request *kaisov1.IngestRequest) error {
	if !keepsPresentKeys(request) {
		return nil
	}
	var records []chunk.Record
	for _, record := range chunk.All(request.Records) {
		records = append(records, record)
	}
	err := s.use(func(instance *store.Instance) error {
		_, err := absentOf(instance, records, 0, &kaisov1.IngestResponse{})
		return err
	})
	if errors.Is(err, store.ErrCorrupt) {
		return err
	}
	return nil
}
