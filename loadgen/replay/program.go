package replay

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"time"

	"kaiso.dev/kaiso/loadgen/child"
	"kaiso.dev/kaiso/loadgen/runner"
)

// Language names an SDK that plays in a program of its own, such as "java".
type Language string

// Path finds the language's program.
func (l Language) Path() (string, error) {
	path, err := child.Beside("../build/" + string(l) + "/kaiso-sdk-load")
	if err != nil {
		return "", fmt.Errorf("the load program of the %s SDK is missing: run `make sdk-loads` (%w)", l, err)
	}
	return path, nil
}

// Program is a running load program. It ends with this process, which closes its input.
type Program struct {
	command    *exec.Cmd
	input      io.WriteCloser
	output     *bufio.Reader
	complaints bytes.Buffer
}

// Start runs a language's program, until Stop or the end of ctx.
func (l Language) Start(ctx context.Context, endpoint, scriptFile string, callers, valueBytes int) (*Program, error) {
	path, err := l.Path()
	if err != nil {
		return nil, err
	}
	return Start(ctx, path, endpoint, scriptFile, fmt.Sprint(callers), fmt.Sprint(valueBytes))
}

// Start runs any program that answers orders as those of the SDKs do.
func Start(ctx context.Context, path string, arguments ...string) (p *Program, err error) {
	p = &Program{command: exec.CommandContext(ctx, path, arguments...)}
	p.command.Stderr = &p.complaints
	if p.input, err = p.command.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := p.command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.output = bufio.NewReader(output)
	return p, p.command.Start()
}

// Play has the program play one round. After a failure, Stop tells the cause.
func (p *Program) Play(mode Mode, span time.Duration) (result runner.Result, err error) {
	if _, err = fmt.Fprintln(p.input, mode, span.Milliseconds()); err == nil {
		_, err = fmt.Fscanln(p.output, &result.Operations, &result.Elapsed)
	}
	if err != nil {
		err = fmt.Errorf("the load program gave no result: %w", err)
	}
	return result, err
}

// Stop waits for the program's end, which must be a clean one.
func (p *Program) Stop() error {
	p.input.Close()
	if err := p.command.Wait(); err != nil {
		return fmt.Errorf("%s: %w: %s", p.command.Path, err, bytes.TrimSpace(p.complaints.Bytes()))
	}
	return nil
}
