package rig

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"kaiso.dev/kaiso/internal/loopback"
)

// The only credentials that StartS3's store takes.
const (
	S3Key    = "kaiso-test"
	S3Secret = "kaiso-test-secret"
)

// StartS3 launches SeaweedFS on loopback, with no bucket, and returns its S3 endpoint. It takes some seconds to serve.
func (c *Cluster) StartS3() (endpoint string) {
	c.t.Helper()
	weed, dir := filepath.Join(checkout(), ".toolchain/backup/bin/weed"), c.t.TempDir()
	if _, err := os.Stat(weed); err != nil {
		Must(c.t, fmt.Errorf("%w: run `make e2e-programs`", err))
	}
	identities := fmt.Appendf(nil, `{"identities": [{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin"]}]}`, S3Key, S3Secret)
	Must(c.t, os.WriteFile(filepath.Join(dir, "s3.json"), identities, 0o600))
	// The sockets' paths are relative, since those of tests can be too long for one.
	flags := []string{
		"-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0", "-filer.localSocket=filer.sock",
		"-s3", "-s3.config=s3.json", "-s3.iam=false", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock",
	}
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		endpoint = loopback.Reserve(c.t)
		_, port, _ := net.SplitHostPort(endpoint)
		_, grpcPort, _ := net.SplitHostPort(loopback.Reserve(c.t))
		flags = append(flags, fmt.Sprintf("-%s.port=%s", part, port), fmt.Sprintf("-%s.port.grpc=%s", part, grpcPort))
		c.t.Cleanup(func() { os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%s.sock", part, grpcPort)) }) // No flag moves these.
	}
	store := c.newProcess("seaweedfs", func() *exec.Cmd {
		command := exec.Command(weed, flags...)
		command.Dir, command.Env = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}
		return command
	})
	c.t.Cleanup(func() {
		if log := store.Log(); c.t.Failed() {
			c.t.Logf("the log of %s ends:\n%s", store.Name, log[max(0, len(log)-shownLogBytes):])
		}
	})
	store.Launch()
	return endpoint
}
