package agent

import (
	"testing"

	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/node-agent/store"
)

func TestTLSAllowsListeningBeyondLoopback(t *testing.T) {
	config := configOn("data")
	config.Listen, config.Advertise, config.TLS = "0.0.0.0:7400", "agent.example:7400", certs.Folder{}.Files("agent")
	if fault := config.check(); fault != nil {
		t.Error(fault)
	}
}

func TestUnreadableGrantsAreRefused(t *testing.T) {
	for record, words := range map[string]string{"\x02": "run a newer kaiso-agent", "\x01\xff": "damaged"} {
		config := configOn(t.TempDir())
		storage, err := config.storage()
		if err != nil {
			t.Fatal(err)
		}
		node, err := store.Open(storage)
		if err != nil {
			t.Fatal(err)
		}
		err = node.PutRecord(grantsRecord, []byte(record))
		if node.Close(); err != nil {
			t.Fatal(err)
		}
		requireRefusal(t, config, words)
	}
}
