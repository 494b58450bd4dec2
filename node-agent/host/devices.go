package host

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Devices returns the node's DeviceService.
func (h *Host) Devices() kaisov1.DeviceServiceServer {
	return deviceService{storage: h.storage, nodeID: h.self.NodeId}
}

type deviceService struct {
	kaisov1.UnimplementedDeviceServiceServer
	storage *store.Node
	nodeID  string
}

// run does the work if the request is for this node, and gives its error a code.
func (d deviceService) run(nodeID string, work func() error) error {
	if nodeID != "" && nodeID != d.nodeID {
		return status.Errorf(codes.FailedPrecondition, "this agent is node %s, not %.64q: see `kaiso status` for that one's address", d.nodeID, nodeID)
	}
	code, err := codes.Internal, work()
	switch {
	case err == nil:
		return nil
	case errors.Is(err, store.ErrInvalid):
		code = codes.InvalidArgument
	case errors.Is(err, store.ErrNotFound):
		code = codes.NotFound
	case errors.Is(err, store.ErrNoSpace), errors.Is(err, store.ErrBusy):
		code = codes.FailedPrecondition
	}
	return status.Error(code, err.Error())
}

func (d deviceService) ListDevices(_ context.Context, r *kaisov1.ListDevicesRequest) (*kaisov1.ListDevicesResponse, error) {
	var report *kaisov1.StorageReport
	err := d.run(r.NodeId, func() (err error) {
		report, err = d.storage.Report()
		return err
	})
	return &kaisov1.ListDevicesResponse{Tiers: report.GetTiers()}, err
}

func (d deviceService) AddDevice(_ context.Context, r *kaisov1.AddDeviceRequest) (*kaisov1.AddDeviceResponse, error) {
	return &kaisov1.AddDeviceResponse{}, d.run(r.NodeId, func() error { return d.storage.AddDevice(r.Tier, r.Path, r.CapacityBytes) })
}

func (d deviceService) ResizeDevice(_ context.Context, r *kaisov1.ResizeDeviceRequest) (*kaisov1.ResizeDeviceResponse, error) {
	return &kaisov1.ResizeDeviceResponse{}, d.run(r.NodeId, func() error { return d.storage.ResizeDevice(r.Device, r.CapacityBytes) })
}

func (d deviceService) DrainDevice(_ context.Context, r *kaisov1.DrainDeviceRequest) (*kaisov1.DrainDeviceResponse, error) {
	return &kaisov1.DrainDeviceResponse{}, d.run(r.NodeId, func() error {
		if r.Undrain {
			return d.storage.UndrainDevice(r.Device)
		}
		return d.storage.DrainDevice(r.Device)
	})
}

func (d deviceService) RemoveDevice(_ context.Context, r *kaisov1.RemoveDeviceRequest) (*kaisov1.RemoveDeviceResponse, error) {
	return &kaisov1.RemoveDeviceResponse{}, d.run(r.NodeId, func() error { return d.storage.RemoveDevice(r.Device) })
}
