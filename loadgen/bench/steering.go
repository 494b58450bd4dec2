package bench

import (
	"time"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// steering is the controller's planner, for one side and with no etcd between them.
type steering struct {
	side   *lab.Side
	scheme *kaisov1.Scheme // The latest that it gave.
	advice plan.Advice
}

func (s *steering) see(report *kaisov1.StorageReport) {
	node := plan.Node{NodeRecord: &kaisov1.NodeRecord{Name: s.side.Name}, Live: true, Report: &kaisov1.NodeReport{Storage: report}, Scheme: s.scheme}
	s.advice = plan.NewRules(plan.Cluster{Now: time.Now()}).Advise(node, s.advice)
}

// steer sees a report, and gives the side its advised scheme if that is due.
func (s *steering) steer(report *kaisov1.StorageReport) error {
	if s.see(report); s.advice.Due == plan.NotDue {
		return nil
	}
	return s.give(s.advice.Scheme)
}

func (s *steering) give(scheme *kaisov1.Scheme) error {
	version := s.scheme.GetVersion() + 1
	s.scheme = proto.CloneOf(scheme)
	s.scheme.Version = version
	return s.side.Apply(s.scheme)
}
