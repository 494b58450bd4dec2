package dev

import (
	"encoding/json"
	"log"
	"maps"
	"os"
	"slices"
	"sync"
)

// manifest keeps dev.json, which exists from the moment that the cluster serves until it stops.
type manifest struct {
	path string
	log  *log.Logger
	// dashboard is set once, when the controller first listens.
	dashboard string

	mu        sync.Mutex
	endpoints []string
	tls       map[string]string
	pids      map[string]int
}

// setProcess notes a child's ID, or with 0 that it is not running.
func (m *manifest) setProcess(name string, pid int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.pids[name] = pid; pid == 0 {
		delete(m.pids, name)
	}
	if m.endpoints == nil {
		return
	}
	if err := m.write(); err != nil {
		m.log.Printf("warning: dev.json is out of date: %v", err)
	}
}

func (m *manifest) publish(endpoints []string, s security) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.endpoints = endpoints
	if s.on() {
		m.tls = map[string]string{"ca": s.admin.CAFile, "cert": s.admin.CertFile, "key": s.admin.KeyFile, "tokenFile": s.tokenFile}
	}
	return m.write()
}

func (m *manifest) write() error {
	type process struct {
		Name string `json:"name"`
		PID  int    `json:"pid"`
	}
	content := struct {
		Endpoints []string          `json:"endpoints"`
		Dashboard string            `json:"dashboard"`
		TLS       map[string]string `json:"tls,omitempty"`
		Processes []process         `json:"processes"`
	}{Endpoints: m.endpoints, Dashboard: m.dashboard, TLS: m.tls, Processes: []process{}}
	for _, name := range slices.Sorted(maps.Keys(m.pids)) {
		content.Processes = append(content.Processes, process{name, m.pids[name]})
	}
	text, err := json.MarshalIndent(content, "", "  ")
	if err != nil {
		return err
	}
	if err := os.WriteFile(m.path+".new", append(text, '\n'), 0o600); err != nil {
		return err
	}
	return os.Rename(m.path+".new", m.path)
}
