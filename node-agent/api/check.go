package api

import (
	"bytes"
	"cmp"
	"fmt"

	"google.golang.org/protobuf/types/known/durationpb"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/chunk"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Each check returns the refusal of a request, or nil.

func checkKey(key []byte) *kaisov1.Error {
	if len(key) == 0 {
		return apierror.Invalid("the key is empty: give 1 to %d bytes", limits.KeyBytes)
	}
	if len(key) > limits.KeyBytes {
		return apierror.Limit("key_bytes", "the key has %d bytes, and the limit is %d (8 KiB): use a shorter one",
			len(key), limits.KeyBytes)
	}
	return nil
}

func checkDuration(field string, d *durationpb.Duration) *kaisov1.Error {
	if d != nil && (!d.IsValid() || d.Seconds < 0 || d.Nanos < 0) {
		return apierror.Invalid("%s must be a duration from 0 to 10,000 years", field)
	}
	return nil
}

func checkExpiry(expiry *kaisov1.Expiry) *kaisov1.Error {
	switch kind := expiry.GetKind().(type) {
	case *kaisov1.Expiry_Ttl:
		if checkDuration("ttl", kind.Ttl) != nil || shard.Milliseconds(kind.Ttl) == 0 {
			return apierror.Invalid("the time to live must be positive, and at most 10,000 years")
		}
	case *kaisov1.Expiry_At:
		if !kind.At.IsValid() {
			return apierror.Invalid("the expiry must be a time in the years 1 to 9999")
		}
	case *kaisov1.Expiry_Keep, *kaisov1.Expiry_Never:
		if !expiry.GetKeep() && !expiry.GetNever() {
			return apierror.Invalid("an expiry's keep or never can only be true: leave the expiry unset for the default")
		}
	}
	return nil
}

func checkWriteID(id *kaisov1.WriteId) *kaisov1.Error {
	switch {
	case id == nil:
		return nil
	case len(id.ClientId) != limits.ClientIDBytes:
		return apierror.Invalid("write_id.client_id has %d bytes: give %d random ones", len(id.ClientId), limits.ClientIDBytes)
	case id.Sequence == 0:
		return apierror.Invalid("write_id.sequence is 0: count writes from 1")
	case id.LowestUnanswered > id.Sequence:
		return apierror.Invalid("write_id.lowest_unanswered is %d, but the write's own sequence, %d, is unanswered",
			id.LowestUnanswered, id.Sequence)
	}
	return checkDuration("write_id.resent_after", id.ResentAfter)
}

func checkValue(value []byte) *kaisov1.Error {
	if len(value) > limits.ValueBytes {
		return apierror.Limit("value_bytes", "the value has %d bytes, and the limit is %d (8 MiB): split it over several keys",
			len(value), limits.ValueBytes)
	}
	return nil
}

func checkWrite(write *kaisov1.Write) *kaisov1.Error {
	expiry := cmp.Or(write.GetPut().GetExpiry(), write.GetIncrement().GetExpiry(), write.GetTouch().GetExpiry())
	// A later release's kind of either arrives as none, and must not make the write an ordinary one.
	if condition := shard.StepOf(write).GetCondition(); condition != nil && condition.Kind == nil || expiry != nil && expiry.Kind == nil {
		return apierror.New(kaisov1.ErrorCode_ERROR_CODE_UNSUPPORTED,
			"the write's condition or expiry is empty, or of a kind that this agent does not know: leave it unset, or upgrade the agent")
	}
	return cmp.Or(checkValue(write.GetPut().GetValue()), checkKey(shard.StepOf(write).GetKey()), checkExpiry(expiry))
}

func checkBatchSize(call string, keys, size int) *kaisov1.Error {
	if keys > limits.BatchKeys {
		return apierror.Limit("batch_keys", "the %s has more than the limit of %d keys: split it", call, limits.BatchKeys)
	}
	if size > limits.BatchBytes {
		return apierror.Limit("batch_bytes", "the %s has %d bytes of keys and values, and the limit is %d (32 MiB): split it",
			call, size, limits.BatchBytes)
	}
	return nil
}

func checkBatch(writes []*kaisov1.Write, groups *kaisov1.GroupRule) *kaisov1.Error {
	if len(writes) == 0 {
		return apierror.Invalid("the batch is empty: give at least one write")
	}
	if refusal := checkBatchSize("batch", len(writes), 0); refusal != nil {
		return refusal
	}
	size := 0
	for i, write := range writes {
		if refusal := checkBatchStep(write, writes[0], groups); refusal != nil {
			refusal.Message = fmt.Sprintf("write %d of the batch: %s", i, refusal.Message)
			refusal.BatchIndex = new(uint32(i))
			return refusal
		}
		size += len(shard.StepOf(write).GetKey()) + len(write.GetPut().GetValue())
	}
	return checkBatchSize("batch", len(writes), size)
}

func checkBatchStep(write, first *kaisov1.Write, groups *kaisov1.GroupRule) *kaisov1.Error {
	step := shard.StepOf(write)
	if step == nil {
		return apierror.Invalid("it is empty: set put, delete, increment or touch")
	}
	if step.GetKeyspace() != "" || step.GetWriteId() != nil || step.GetRoute() != nil {
		return apierror.Invalid("keyspace, write_id and route belong on the batch, not on its writes")
	}
	if refusal := checkWrite(write); refusal != nil {
		return refusal
	}
	group, firstGroup := routing.Group(groups, step.GetKey()), routing.Group(groups, shard.StepOf(first).GetKey())
	if !bytes.Equal(group, firstGroup) {
		return apierror.Invalid("its group is %.64q, but a batch lies in one group, here %.64q: "+
			"split the batch, or use a keyspace whose `groups` rule joins these keys", group, firstGroup)
	}
	return nil
}

func checkMultiGet(request *kaisov1.MultiGetRequest) *kaisov1.Error {
	size := 0
	for i, key := range request.Keys {
		if refusal := checkKey(key); refusal != nil {
			refusal.Message = fmt.Sprintf("key %d of the MultiGet: %s", i, refusal.Message)
			return refusal
		}
		size += len(key)
	}
	return cmp.Or(checkBatchSize("MultiGet", len(request.Keys), size), checkDuration("max_staleness", request.MaxStaleness))
}

// checkRange allows one byte more than a key has, so that a bound can lie just after any key.
func checkRange(r *kaisov1.KeyRange) *kaisov1.Error {
	if size := max(len(r.GetStart()), len(r.GetEnd()), len(r.GetPrefix())); size > limits.KeyBytes+1 {
		return apierror.Limit("key_bytes", "a bound of the range has %d bytes, and the limit is %d: use a shorter one",
			size, limits.KeyBytes+1)
	}
	return nil
}

func checkScan(request *kaisov1.ScanRequest) *kaisov1.Error {
	if request.PageBytes > limits.PageBytes {
		return apierror.Limit("page_bytes", "page_bytes is %d, and the limit is %d (16 MiB): ask for smaller pages",
			request.PageBytes, limits.PageBytes)
	}
	return cmp.Or(checkRange(request.Range), checkDuration("max_staleness", request.MaxStaleness))
}

func checkDeleteRange(request *kaisov1.DeleteRangeRequest) *kaisov1.Error {
	r := request.Range
	if len(r.GetStart())+len(r.GetEnd())+len(r.GetPrefix()) == 0 && !request.AllKeys {
		return apierror.Invalid("the range has no bound: set start, end or prefix, or set all_keys to delete every key")
	}
	return checkRange(r)
}

func checkIngest(keyspace *kaisov1.KeyspaceRoutes, request *kaisov1.IngestRequest) *kaisov1.Error {
	switch {
	case request.KeyspaceId != keyspace.Id:
		return apierror.Invalid("the load is for the keyspace with the ID %d, but %q now has the ID %d: it was swapped or made again, so start a new load",
			request.KeyspaceId, keyspace.Name, keyspace.Id)
	case len(request.LoadId) != chunk.LoadIDBytes:
		return apierror.Invalid("load_id has %d bytes: give %d random ones", len(request.LoadId), chunk.LoadIDBytes)
	case len(request.Records) == 0:
		return apierror.Invalid("the chunk is empty: give at least one record")
	case len(request.Records) > chunk.MaxBytes:
		return apierror.Limit("chunk_bytes", "the chunk has %d bytes, and the limit is %d (9 MiB): split it", len(request.Records), chunk.MaxBytes)
	case len(request.Start) > routing.HashBytes+limits.KeyBytes+1:
		return apierror.Limit("key_bytes", "start has %d bytes, and no routing key is that long", len(request.Start))
	}
	previous := request.Start
	for i, rest := 0, request.Records; len(rest) > 0; i++ {
		if i == chunk.MaxRecords {
			return apierror.Limit("chunk_records", "the chunk has more than the limit of %d records: split it", chunk.MaxRecords)
		}
		record, next, err := chunk.Cut(rest)
		var refusal *kaisov1.Error
		if order := bytes.Compare(record.RoutingKey, previous); err != nil {
			refusal = apierror.Invalid("%v", err)
		} else if order < 0 || order == 0 && i > 0 {
			refusal = apierror.Invalid("it is out of order: routing keys must rise, from start on")
		} else {
			refusal = checkRecord(keyspace, record, request.KeepVersions)
		}
		if refusal != nil {
			refusal.Message = fmt.Sprintf("record %d of the chunk: %s", i, refusal.Message)
			return refusal
		}
		previous, rest = record.RoutingKey, next
	}
	return nil
}

func checkRecord(keyspace *kaisov1.KeyspaceRoutes, record chunk.Record, keepVersions bool) *kaisov1.Error {
	key := routing.UserKey(keyspace, record.RoutingKey)
	switch refusal := cmp.Or(checkKey(key), checkValue(record.Value)); {
	case refusal != nil:
		return refusal
	case !bytes.Equal(routing.Key(keyspace, key), record.RoutingKey):
		return apierror.Invalid("its routing key does not begin with the hash of its group")
	case record.Expiry > lastExpiry:
		return apierror.Invalid("its expiry is after the year 9999")
	case (record.Version != 0) != keepVersions || record.Version > chunk.MaxVersion:
		return apierror.Invalid("its version is %d: give one from 1 to 2^62-1 with keep_versions, and 0 without", record.Version)
	}
	return nil
}
