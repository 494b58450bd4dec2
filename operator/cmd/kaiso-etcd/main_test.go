package main

import (
	"net"
	"testing"
)

func TestAMemberThatCannotBeReachedIsNotTakenForUnstarted(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	// Nothing can listen on port 0, and the last fails as a name without an address does.
	running, unstarted, away := listener.Addr().String(), "127.0.0.1:0", "127.0.0.1:65536"
	if awaitOthers([]string{unstarted, unstarted}) || !awaitOthers([]string{running, unstarted}) {
		t.Error("a member that runs was not told from one that has not started")
	}
	for _, other := range []string{running, unstarted} {
		if _, err := reach([]string{other, away}); err == nil {
			t.Errorf("%s alone was enough", other)
		}
	}
}

func TestALoneMemberAsksNobody(t *testing.T) {
	for cluster, want := range map[string]bool{
		"": false, "a=http://a:1": false, "a=http://a:1,a=http://a:2": false, "a=http://a:1,ab=http://b:1": true,
	} {
		if hasOthers(cluster) != want {
			t.Errorf("hasOthers(%q) is not %t", cluster, want)
		}
	}
}
