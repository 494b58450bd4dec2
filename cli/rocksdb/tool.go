// Package rocksdb works on the RocksDB folders of other programs. It runs kaiso-rocksdb, so that kaiso needs no cgo.
package rocksdb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const toolProgram = "kaiso-rocksdb"

// runTool hands the tool's output to read, and stops the tool if that fails.
func runTool(ctx context.Context, read func(io.Reader) error, arguments ...string) error {
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find this program's folder: %w", err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var complaint strings.Builder
	tool := exec.CommandContext(ctx, filepath.Join(filepath.Dir(self), toolProgram), arguments...)
	tool.Stderr, tool.SysProcAttr = &complaint, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := tool.StdoutPipe()
	if err != nil {
		return err
	}
	if err := tool.Start(); err != nil {
		return fmt.Errorf("%s must lie beside kaiso, as `make build` leaves it: %w", toolProgram, err)
	}
	readErr := read(output)
	if readErr != nil {
		stop()
	}
	switch err := tool.Wait(); {
	case err != nil && complaint.Len() > 0:
		return errors.New(strings.TrimSpace(complaint.String()))
	case err != nil && readErr == nil:
		return fmt.Errorf("%s: %w", toolProgram, err)
	}
	return readErr
}
