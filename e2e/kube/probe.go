package kube

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// probeTimeout stands for every probe's own, which a busy machine would exceed.
const probeTimeout = 20 * time.Second

// Like the kubelet, it checks no certificate.
var probeClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

// prober gives up on a probe as late as the kubelet would. It sees a success sooner, since it repeats a failure at every tick.
type prober struct {
	probe            *corev1.Probe
	passing          bool
	dueAt, failingAt time.Time
}

func newProber(probe *corev1.Probe) prober { return prober{probe: probe, passing: probe == nil} }

func (p *prober) run(ctx context.Context, c *container) (givenUp bool) {
	if p.probe == nil || time.Now().Before(p.dueAt) {
		return false
	}
	period := time.Duration(p.probe.PeriodSeconds) * time.Second
	if c.passes(ctx, p.probe) {
		p.passing, p.dueAt, p.failingAt = true, time.Now().Add(period), time.Time{}
		return false
	}
	if p.failingAt.IsZero() {
		p.failingAt = time.Now()
	}
	givenUp = time.Since(p.failingAt) >= time.Duration(p.probe.InitialDelaySeconds)*time.Second+time.Duration(p.probe.FailureThreshold)*period
	p.passing = p.passing && !givenUp
	return givenUp
}

func (c *container) probe(ctx context.Context) {
	if !c.startup.passing && c.startup.run(ctx, c) || c.startup.passing && c.liveness.run(ctx, c) {
		c.signal(syscall.SIGKILL)
	} else if c.startup.passing {
		c.readiness.run(ctx, c)
		c.status.Ready = c.readiness.passing
	}
}

func (c *container) passes(ctx context.Context, probe *corev1.Probe) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	switch {
	case probe.HTTPGet != nil:
		url := fmt.Sprintf("%s://%s%s", strings.ToLower(string(probe.HTTPGet.Scheme)), c.endpoint(probe.HTTPGet.Port), probe.HTTPGet.Path)
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return false
		}
		response, err := probeClient.Do(request)
		return err == nil && response.Body.Close() == nil && response.StatusCode < http.StatusBadRequest
	case probe.TCPSocket != nil:
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", c.endpoint(probe.TCPSocket.Port))
		return err == nil && connection.Close() == nil
	case probe.Exec != nil:
		command := c.command(probe.Exec.Command)
		if command.Start() != nil {
			return false
		}
		defer context.AfterFunc(ctx, func() { _ = command.Process.Kill() })()
		return command.Wait() == nil
	}
	c.pod.t.Errorf("%s has a kind of probe that the stand-in lacks", c.pod.key)
	return true
}

func (c *container) endpoint(port intstr.IntOrString) string {
	number := port.IntVal
	for _, declared := range c.spec.Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			number = declared.ContainerPort
		}
	}
	return net.JoinHostPort(c.pod.address, strconv.Itoa(int(number)))
}
