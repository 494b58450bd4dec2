package kaiso

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
)

// shard is where the calls for a range of routing keys go.
type shard struct {
	requestSuffix []byte
	replicas      []*agent // Never empty.
	// leader is a belief, and nil once the agent that it named has refused a call.
	leader atomic.Pointer[agent]
	brakes [4]brake
}

// pickAgent returns the leader, unless that has just refused the call. Any replica can
// then say who leads now.
func (s *shard) pickAgent(refuser *agent) *agent {
	if leader := s.leader.Load(); leader != nil && leader != refuser {
		return leader
	}
	return s.replicaAfter(refuser)
}

// replicaAfter takes the replicas in turn, from a random one if last is none of them.
// It passes over suspects, unless all are.
func (s *shard) replicaAfter(last *agent) *agent {
	from := slices.Index(s.replicas, last) + 1
	if from == 0 {
		from = rand.IntN(len(s.replicas))
	}
	for i := range s.replicas {
		if replica := s.replicas[(from+i)%len(s.replicas)]; replica.responsive() {
			return replica
		}
	}
	return s.replicas[from%len(s.replicas)]
}

// suggestLeader takes an agent's word, which may be out of date, if the present belief is no use.
func (s *shard) suggestLeader(named *agent) {
	believed := s.leader.Load()
	if named != nil && (believed == nil || believed.suspect.Load()) && named.responsive() {
		s.leader.CompareAndSwap(believed, named)
	}
}
