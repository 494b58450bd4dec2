package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// container runs a container's command, again and again if the pod says so. The pod's lock guards it.
type container struct {
	pod    *pod
	spec   corev1.Container
	isInit bool
	status corev1.ContainerStatus

	// Of the latest run.
	process                      *exec.Cmd
	exited                       <-chan struct{}
	env                          map[string]string
	mounts                       map[string]string // From the container's path to this machine's.
	startup, liveness, readiness prober
	logStart                     int

	startAt, refreshAt time.Time
}

func newContainer(p *pod, spec corev1.Container, isInit bool) *container {
	c := &container{pod: p, spec: spec, isInit: isInit, status: corev1.ContainerStatus{Name: spec.Name, Image: spec.Image}}
	c.wait("ContainerCreating", "")
	return c
}

func (c *container) running() bool { return c.status.State.Running != nil }

// finished is true once it has ended, and will not start again.
func (c *container) finished() bool { return c.status.State.Terminated != nil }

func (c *container) succeeded() bool { return c.finished() && c.status.State.Terminated.ExitCode == 0 }

func (c *container) wait(reason, message string) {
	c.status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

func (c *container) signal(signal syscall.Signal) {
	if c.running() {
		_ = c.process.Process.Signal(signal) // It may have just ended.
	}
}

func (c *container) folder() string { return filepath.Join(c.pod.folder, "containers", c.spec.Name) }

func (c *container) logPath() string {
	return c.pod.logPath(c.pod.key.Namespace + "_" + c.pod.key.Name)
}

// tend starts the container when that is due, and keeps a running one's files and probes current.
func (c *container) tend(ctx context.Context) {
	switch {
	case c.running():
		if time.Now().After(c.refreshAt) {
			c.refreshAt = time.Now().Add(time.Second)
			c.pod.note(ctx, c.project(ctx))
		}
		c.probe(ctx)
	case !c.finished() && time.Now().After(c.startAt):
		if err := c.start(ctx); err != nil {
			c.wait("CreateContainerError", err.Error())
		}
	}
}

func (c *container) start(ctx context.Context) (err error) {
	if len(c.spec.Command) == 0 || c.spec.Lifecycle != nil || c.spec.RestartPolicy != nil {
		return errors.New("the stand-in needs a command, and runs no lifecycle hook or sidecar")
	}
	if err := cmp.Or(c.mount(ctx), c.project(ctx)); err != nil {
		return err
	}
	if c.env, err = c.environment(ctx); err != nil {
		return err
	}
	argv := slices.Concat(c.spec.Command, c.spec.Args)
	for i := range argv {
		argv[i] = expand(argv[i], c.env)
	}
	process, logStart := c.command(argv), len(readText(c.logPath()))
	if c.exited, err = launch(process, c.logPath()); err != nil {
		return fmt.Errorf("%w: is it in the tree of `make image-tree`?", err)
	}
	if c.process != nil {
		c.status.RestartCount++
	}
	c.process, c.logStart = process, logStart
	c.startup, c.liveness, c.readiness = newProber(c.spec.StartupProbe), newProber(c.spec.LivenessProbe), newProber(c.spec.ReadinessProbe)
	c.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now()}}
	return nil
}

// command sees nothing of this machine's environment. Every image stands for the one staged tree.
func (c *container) command(argv []string) *exec.Cmd {
	env := append(c.pod.resolverEnvironment(), "HOME="+c.folder(), "TMPDIR="+c.folder(), "HOSTNAME="+c.pod.key.Name,
		"PATH="+filepath.Dir(imageProgram("kaiso")), "KUBECONFIG="+c.kubeconfig())
	for name, value := range c.env {
		env = append(env, name+"="+c.rewrite(value))
	}
	var args []string
	for _, arg := range argv[1:] {
		args = append(args, c.rewrite(arg))
	}
	command := newCommand(imageProgram(argv[0]), args, env)
	command.Dir = cmp.Or(c.rewrite(c.spec.WorkingDir), c.folder())
	return command
}

// reap notes the end of a run. A panic fails the test, unless it is etcd's.
func (c *container) reap() {
	if !c.running() {
		return
	}
	select {
	case <-c.exited:
	default:
		return
	}
	log := readText(c.logPath())[c.logStart:]
	if at := strings.Index(log, "\ngoroutine "); at >= 0 && filepath.Base(c.process.Path) != "kaiso-etcd" {
		c.pod.t.Errorf("%s crashed: %.3000s", c.pod.key, log[max(0, at-1000):])
	}
	end := &corev1.ContainerStateTerminated{
		ExitCode: int32(c.process.ProcessState.ExitCode()), Reason: "Completed",
		StartedAt: c.status.State.Running.StartedAt, FinishedAt: now(),
	}
	if status, _ := c.process.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		end.ExitCode = 128 + int32(status.Signal())
	}
	messagePath := c.rewrite(c.spec.TerminationMessagePath)
	end.Message = readText(messagePath)
	_ = os.Remove(messagePath) // Most write none.
	if end.ExitCode != 0 {
		end.Reason = "Error"
		if c.spec.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
			end.Message = cmp.Or(end.Message, strings.ToValidUTF8(tail(log, 2048), ""))
		}
	}
	c.status.State, c.status.Ready = corev1.ContainerState{Terminated: end}, false

	policy := c.pod.object.Spec.RestartPolicy
	again := policy == corev1.RestartPolicyAlways && !c.isInit || policy != corev1.RestartPolicyNever && end.ExitCode != 0
	if again && c.pod.object.DeletionTimestamp == nil {
		c.status.LastTerminationState = c.status.State
		c.wait("CrashLoopBackOff", "")
		c.startAt = time.Now().Add(time.Duration(min(c.status.RestartCount, 5)) * time.Second)
	}
}
