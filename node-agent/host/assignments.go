package host

import (
	"context"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Assignments returns the node's AssignmentService.
func (h *Host) Assignments() kaisov1.AssignmentServiceServer { return assignmentService{host: h} }

type assignmentService struct {
	kaisov1.UnimplementedAssignmentServiceServer
	host *Host
}

func (a assignmentService) GetAssignment(context.Context, *kaisov1.GetAssignmentRequest) (*kaisov1.GetAssignmentResponse, error) {
	t := a.host.table.Load()
	response := &kaisov1.GetAssignmentResponse{NodeId: t.self}
	if t.assignment.GetClusterId() != "" {
		response.Assignment = t.assignment
	}
	return response, nil
}
