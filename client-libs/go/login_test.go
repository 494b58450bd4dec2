package kaiso_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	kaiso "kaiso.dev/kaiso/client-libs/go"
)

func TestATokenIsNeverShownOrSentInTheClear(t *testing.T) {
	config := kaiso.Config{Endpoints: []string{"127.0.0.1:1"}, Token: "hunter2"}
	var shown bytes.Buffer
	for _, token := range []kaiso.Token{"hunter2", "hunter2\n"} {
		config.Token, config.TLS = token, token != "hunter2"
		_, err := kaiso.New(config)
		if !errors.Is(err, kaiso.ErrInvalid) {
			t.Errorf("got %v", err)
		}
		fmt.Fprintf(&shown, "%v %v %+v %#v %q", err, config, config, config, token)
	}
	slog.New(slog.NewJSONHandler(&shown, nil)).Info("", "config", config)
	slog.New(slog.NewTextHandler(&shown, nil)).Info("", "config", config, "token", config.Token)
	if strings.Contains(shown.String(), "hunter2") {
		t.Error(shown.String())
	}
}

func TestLowPriorityIsSent(t *testing.T) {
	priorities := make(chan []string, 1)
	listener, server := must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		priorities <- metadata.ValueFromIncomingContext(stream.Context(), "kaiso-priority")
		return status.Error(codes.PermissionDenied, "no")
	}))
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	for low, want := range map[bool][]string{true: {"low"}, false: nil} {
		client := must(kaiso.New(kaiso.Config{Endpoints: []string{listener.Addr().String()}, LowPriority: low}))
		_, err := client.Keyspace("").Get(t.Context(), []byte("k"))
		client.Close()
		if got := <-priorities; !slices.Equal(got, want) || !errors.Is(err, kaiso.ErrPermissionDenied) {
			t.Errorf("sent %q, and got %v", got, err)
		}
	}
}
