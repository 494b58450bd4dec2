package kube

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/net/dns/dnsmessage"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// published holds the addresses of each name, for the test's own process.
var published atomic.Pointer[map[string][]netip.Addr]

func (k *kubelet) hostsPath() string { return filepath.Join(k.dir, "hosts") }

// resolverEnvironment makes a Go program resolve names by names/names.c, and never ask a DNS server.
func (p *pod) resolverEnvironment() []string {
	return []string{
		"LD_PRELOAD=" + inCheckout("build/kube/names.so"), "KUBELET_HOSTS=" + p.hostsPath(), "KUBELET_NAMESPACE=" + p.key.Namespace,
		"GODEBUG=netdns=cgo", "GRPC_ENABLE_TXT_SERVICE_CONFIG=false",
	}
}

// publishNames names pods as the cluster's DNS would. With no proxy, every Service is as if headless.
func (k *kubelet) publishNames(ctx context.Context) error {
	var services corev1.ServiceList
	var pods corev1.PodList
	if err := errors.Join(k.api.List(ctx, &services), k.api.List(ctx, &pods)); err != nil {
		return err
	}
	addresses, lines := map[string][]netip.Addr{}, []string{}
	for _, service := range services.Items {
		for _, pod := range pods.Items {
			address, err := netip.ParseAddr(pod.Status.PodIP)
			if err != nil || !serves(&pod, &service) {
				continue
			}
			names := []string{service.Name}
			if pod.Spec.Subdomain == service.Name && pod.Spec.Hostname != "" {
				names = append(names, pod.Spec.Hostname+"."+service.Name)
			}
			for _, name := range names {
				for _, domain := range []string{"", ".svc", ".svc.cluster.local"} {
					name := name + "." + service.Namespace + domain
					addresses[name], lines = append(addresses[name], address), append(lines, fmt.Sprintln(address, name))
				}
			}
		}
	}
	published.Store(&addresses)
	slices.Sort(lines)
	return writeText(k.hostsPath(), strings.Join(lines, ""))
}

func serves(pod *corev1.Pod, service *corev1.Service) bool {
	ready := pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	return pod.Namespace == service.Namespace && (ready || service.Spec.PublishNotReadyAddresses) &&
		len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}

// The published names alone answer this process's DNS questions. Set any later, that would race with its dialers.
func init() {
	published.Store(&map[string][]netip.Addr{})
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		asker, server := net.Pipe()
		go answer(server)
		return asker, nil
	}}
}

// answer takes one question, framed as over TCP. On a failure the asker sees the pipe close.
func answer(connection net.Conn) {
	defer connection.Close()
	var size uint16
	if binary.Read(connection, binary.BigEndian, &size) != nil {
		return
	}
	var message dnsmessage.Message
	packed := make([]byte, size)
	if _, err := io.ReadFull(connection, packed); err != nil || message.Unpack(packed) != nil {
		return
	}
	question := message.Questions[0]
	addresses := (*published.Load())[strings.TrimSuffix(question.Name.String(), ".")]
	message.Response, message.Authoritative, message.Additionals = true, true, nil
	if len(addresses) == 0 {
		message.RCode = dnsmessage.RCodeNameError
	}
	for _, address := range addresses {
		if question.Type == dnsmessage.TypeA {
			header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}
			message.Answers = append(message.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: address.As4()}})
		}
	}
	if packed, err := message.Pack(); err == nil {
		_, _ = connection.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(packed))), packed...))
	}
}
