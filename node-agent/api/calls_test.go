package api

import (
	"math"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

var k = []byte("k")

func TestVersionsGrowAcrossDeletionAndRestart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first := r.put("", "k", "", nil)
	r.equal(r.value("k"), "")
	r.equal(r.entry("default", "k").Version, first)
	r.ok(errorOf(r.Delete(r.ctx, &kaisov1.DeleteRequest{Key: k})))
	r.ok(errorOf(r.Delete(r.ctx, &kaisov1.DeleteRequest{Key: k})))
	r.restart()
	r.equal(r.value("k"), absent)
	r.equal(r.put("", "k", "again", nil) > first, true)
}

func TestFailedConditionSaysWhatIsThere(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	version := r.put("", "k", "old", nil)
	_, err := r.Put(r.ctx, &kaisov1.PutRequest{Key: k, Condition: exists(false)})
	e := r.refused("CONDITION_FAILED", err)
	r.equal(status.Code(err), codes.FailedPrecondition)
	r.equal([]any{e.CurrentVersion, e.Outcome, e.Retry, e.BatchIndex == nil}, []any{version, "OUTCOME_NOT_APPLIED", "RETRY_NEVER", true})
	r.refused("CONDITION_FAILED", errorOf(r.Delete(r.ctx, &kaisov1.DeleteRequest{Key: []byte("none"), Condition: atVersion(0)})))
	r.equal(r.value("k"), "old")
}

func TestCounters(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	add := func(delta int64) (*kaisov1.IncrementResponse, error) {
		return r.Increment(r.ctx, &kaisov1.IncrementRequest{Key: k, Delta: delta})
	}
	r.equal(must(add(math.MinInt64)).Value, math.MinInt64)
	r.refused("OVERFLOW", errorOf(add(-1)))
	r.put("", "k", "9223372036854775806", nil)
	r.equal(must(add(1)).Value, math.MaxInt64)
	r.refused("OVERFLOW", errorOf(add(1)))
	r.equal(r.value("k"), "9223372036854775807")
	for _, value := range []string{"", "1.5", " 1", "9223372036854775808"} {
		r.put("", "k", value, nil)
		r.refused("NOT_A_COUNTER", errorOf(add(1)))
	}
}

func TestExpiryKinds(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	left := func(key string) any {
		if at := r.entry("fleeting", key).ExpiresAt; at != nil {
			return at.AsTime().Sub(r.now())
		}
		return "never"
	}
	r.put("fleeting", "default", "1", nil)
	r.put("fleeting", "kept-absent", "1", keep)
	r.put("fleeting", "never", "1", never)
	r.put("fleeting", "never", "2", keep)
	r.put("fleeting", "k", "1", &kaisov1.Expiry{Kind: &kaisov1.Expiry_At{At: timestamppb.New(r.now().Add(time.Minute))}})
	r.advance(time.Second)
	r.ok(errorOf(r.Increment(r.ctx, &kaisov1.IncrementRequest{Keyspace: "fleeting", Key: k, Delta: 1})))
	r.equal([]any{left("default"), left("kept-absent"), left("never"), left("k")}, "[59m59s 59m59s never 59s]")
	r.ok(errorOf(r.Touch(r.ctx, &kaisov1.TouchRequest{Keyspace: "fleeting", Key: k})))
	r.equal(left("k"), time.Hour)

	r.put("", "k", "past", &kaisov1.Expiry{Kind: &kaisov1.Expiry_At{At: timestamppb.New(time.Unix(0, 0))}})
	r.equal(r.value("k"), absent)
	r.put("", "k", "far", &kaisov1.Expiry{Kind: &kaisov1.Expiry_Ttl{Ttl: &durationpb.Duration{Seconds: 315_576_000_000}}})
	r.equal(r.entry("", "k").ExpiresAt.AsTime().Year(), 9999)
}

func TestAKeySeenExpiredStaysSoWhenTheClockGoesBack(t *testing.T) {
	t.Parallel()
	reads := map[string]func(*rig) bool{
		"get":  func(r *rig) bool { return r.value("k") != absent },
		"scan": func(r *rig) bool { return r.keys(&kaisov1.ScanRequest{}) != "" },
		"pack": func(r *rig) bool { return r.pack(getCall("k"))[0].GetGet().Entry != nil },
		"multi-get": func(r *rig) bool {
			return must(r.MultiGet(r.ctx, &kaisov1.MultiGetRequest{Keys: [][]byte{k}})).Results[0].Entry != nil
		},
	}
	for name, finds := range reads {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.put("", "k", "v", ttl(time.Minute))
			r.advance(time.Minute - time.Millisecond)
			r.equal(finds(r), true)
			r.advance(time.Millisecond)
			r.equal(finds(r), false)
			r.advance(-time.Hour)
			r.restart()
			r.equal(finds(r), false)
			r.equal(must(r.Touch(r.ctx, &kaisov1.TouchRequest{Key: k, Expiry: never})).Found, false)
		})
	}
}

func TestBatchIsAtomicAndInOneGroup(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	increment := &kaisov1.Write{Kind: &kaisov1.Write_Increment{Increment: &kaisov1.IncrementRequest{Key: []byte("g/n"), Delta: 2}}}
	results := must(r.batch(putStep("g/n", []byte("40")), increment)).Results
	r.equal([]any{results[1].Counter, results[1].Version > results[0].Version}, "[42 true]")

	e := r.refused("NOT_A_COUNTER", errorOf(r.batch(putStep("g/a", nil), putStep("g/n", []byte("x")), increment)))
	r.equal(e.GetBatchIndex(), 2)
	e = r.refused("INVALID_REQUEST", errorOf(r.batch(putStep("g/a", nil), putStep("h/a", nil))))
	r.equal(e.GetBatchIndex(), 1)
	r.equal([]string{r.value("g/a"), r.value("g/n")}, []string{absent, "42"})
}

func TestMultiGetKeepsOrderAndFailsKeyByKey(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.put("split", "a", "1", nil)
	r.put("split", "z", "2", nil)
	request := &kaisov1.MultiGetRequest{Keyspace: "split", Keys: [][]byte{[]byte("z"), []byte("m"), []byte("a"), []byte("z")}}
	describe := func() (all []string) {
		for _, result := range must(r.MultiGet(r.ctx, request)).Results {
			if result.Error != nil {
				all = append(all, result.Error.Code.String())
			} else {
				all = append(all, string(result.Entry.GetValue()))
			}
		}
		return all
	}
	r.equal(describe(), []string{"2", "", "1", "2"})
	request.Route = &kaisov1.Route{KeyspaceId: 2, ShardId: 4, Epoch: 1}
	r.equal(describe(), "[2 ERROR_CODE_WRONG_SHARD ERROR_CODE_WRONG_SHARD 2]")
}
