package shard

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// The calls' semantics are tested through gRPC, in package api.

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newMachines(t *testing.T, count int) (machines []*machine) {
	node, err := store.Open(store.Config{Unlogged: true, SkipProfiling: true, Tiers: []store.Tier{{
		Name: "disk", AllowVolatile: true, Devices: []store.Device{{Path: t.TempDir(), CapacityBytes: 1 << 30}},
	}}})
	check(t, err)
	t.Cleanup(node.Close)
	for i := range count {
		instance, err := node.OpenOrCreateInstance(fmt.Sprint("shard-", i), []store.Engine{store.LSM, store.ValueLog}[i%2])
		check(t, err)
		t.Cleanup(instance.Close)
		check(t, Found(instance, &kaisov1.ShardDescriptor{ShardId: 1, Epoch: 1}))
		m, err := loadMachine(instance)
		check(t, err)
		machines = append(machines, m)
	}
	return machines
}

func randomCommand(random *rand.Rand, sequences []uint64) *kaisov1.WriteCommand {
	client := random.IntN(len(sequences))
	sequences[client]++
	back := func(from uint64, most int) uint64 { return from - min(from-1, uint64(random.IntN(most))) }
	id := &kaisov1.WriteId{ClientId: fmt.Appendf(nil, "%016d", client), Sequence: back(sequences[client], 6)}
	if id.LowestUnanswered = back(id.Sequence, 20); random.IntN(4) == 0 {
		id.ResentAfter = durationpb.New(time.Duration(random.IntN(900)) * time.Second)
	}
	key, call := fmt.Append(nil, random.IntN(4)), &kaisov1.Call{}
	switch id.Sequence % 3 {
	case 0:
		call.Request = &kaisov1.Call_Increment{Increment: &kaisov1.IncrementRequest{Key: key, Delta: 1, WriteId: id}}
	case 1:
		call.Request = &kaisov1.Call_Touch{Touch: &kaisov1.TouchRequest{Key: key, WriteId: id}}
	default:
		value := "1"
		if random.IntN(100) == 0 {
			value = strings.Repeat("v", groupBytes/3)
		}
		call.Request = &kaisov1.Call_Put{Put: &kaisov1.PutRequest{Key: key, Value: []byte(value), WriteId: id}}
	}
	return &kaisov1.WriteCommand{Call: call, DefaultTtlMs: 60_000}
}

func TestAReplicaThatReloadsItsStateAnswersLikeOneThatNeverDoes(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random, machines, sequences := rand.New(rand.NewPCG(seed, 0)), newMachines(t, 2), make([]uint64, 3)
	entry, midEntry := Entry{Position: Origin, StampMs: time.Hour.Milliseconds()}, 0
	for range 150 {
		entry.Index, entry.Commands = entry.Index+1, nil
		entry.StampMs += []int64{-5, 10, 10, 10, 40_000, 100_000, sessionTTLMs}[random.IntN(7)]
		for range random.IntN(300) {
			entry.Commands = append(entry.Commands, randomCommand(random, sequences))
		}
		var answers [2]kaisov1.PackResponse
		for i := range machines {
			for machines[i].applied != entry.Position {
				s := &Shard{machine: machines[i]}
				replies, err := s.Apply(entry)
				check(t, err)
				check(t, s.Store())
				answers[i].Replies = append(answers[i].Replies, replies...)
				if i == 1 {
					machines[i], err = loadMachine(machines[i].instance)
					check(t, err)
					midEntry += min(int(machines[i].begun), 1)
				}
			}
		}
		if !proto.Equal(&answers[0], &answers[1]) || len(answers[0].Replies) != len(entry.Commands) {
			t.Fatalf("the replies to entry %d differ", entry.Index)
		}
	}
	records, err := readRecords(machines[0].instance)
	check(t, err)
	if midEntry == 0 || len(records) > 30*len(sequences) {
		t.Errorf("%d reloads fell within an entry, and %d session records are left", midEntry, len(records))
	}
}

func TestAReplicaThatGathersEntriesAnswersLikeOneThatDoesNot(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random, machines, sequences := rand.New(rand.NewPCG(seed, 0)), newMachines(t, 2), make([]uint64, 3)
	plain, gathering := &Shard{machine: machines[0]}, &Shard{machine: machines[1]}
	finish := func(s *Shard, entry Entry) *kaisov1.PackResponse {
		answer := &kaisov1.PackResponse{}
		for s.Applied() != entry.Position {
			replies, err := s.Apply(entry)
			check(t, err)
			check(t, s.Store())
			answer.Replies = append(answer.Replies, replies...)
		}
		return answer
	}
	large := &kaisov1.WriteCommand{Call: &kaisov1.Call{Request: &kaisov1.Call_Put{Put: &kaisov1.PutRequest{Key: []byte("large"), Value: make([]byte, groupBytes)}}}}
	entry, run, longestRun, cutShort := Entry{Position: Origin, StampMs: time.Hour.Milliseconds()}, 0, 0, 0
	for step := range 2000 {
		entry.Index, entry.Commands = entry.Index+1, nil
		entry.StampMs += []int64{-5, 10, 10, 10, 10, 10, 10, 40_000, sessionTTLMs}[random.IntN(9)]
		for range 1 + random.IntN(6) {
			entry.Commands = append(entry.Commands, randomCommand(random, sequences))
		}
		if random.IntN(5) > 0 {
			entry.Commands = slices.DeleteFunc(entry.Commands, readsStore)
		}
		if step%250 == 0 {
			entry.Commands = []*kaisov1.WriteCommand{large, large}
		}
		want, taken := finish(plain, entry), gathering.Gather(entry)
		if taken && gathering.Applied() == entry.Position {
			run++
			continue
		}
		if run > 0 || taken {
			check(t, gathering.Store())
			var err error
			gathering.machine, err = loadMachine(gathering.machine.instance)
			check(t, err)
		}
		begun := gathering.machine.begun
		run, longestRun, cutShort = 0, max(longestRun, run), cutShort+int(begun)
		if want.Replies = want.Replies[begun:]; !proto.Equal(finish(gathering, entry), want) || gathering.machine.counters != plain.machine.counters {
			t.Fatalf("the replies to entry %d, or the counters after it, differ", entry.Index)
		}
	}
	if longestRun < 5 || cutShort == 0 {
		t.Errorf("at most %d entries shared a write, and %d were cut short", longestRun, cutShort)
	}
}
