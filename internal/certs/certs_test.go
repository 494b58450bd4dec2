package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/credentials"
)

const host = "127.0.0.1"

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFolder(t *testing.T) Folder {
	f := Folder{Path: filepath.Join(t.TempDir(), "certs"), ValidFor: time.Hour}
	must(f.CreateCAs())
	must(f.Issue(Node, "node", host))
	must(f.Issue(Client, "client"))
	return f
}

func text(path string) string { return string(must(os.ReadFile(path))) }

func write(path, text string) { must(0, os.WriteFile(path, []byte(text), 0o600)) }

func requireError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %q", err, words)
	}
}

func clientOf(files Files) *Keyring {
	files.ClientCA = ""
	return must(OpenClient(files))
}

// connect returns both ends of a connection, or the client's error.
func connect(t *testing.T, client, server credentials.TransportCredentials) (near, far net.Conn, from Peer, err error) {
	listener := must(net.Listen("tcp", host+":0"))
	defer listener.Close()
	accepted := make(chan struct{})
	go func() {
		defer close(accepted)
		var info credentials.AuthInfo
		far, info, _ = server.ServerHandshake(must(listener.Accept()))
		from, _ = info.(Peer)
	}()
	dialled, _, err := client.ClientHandshake(t.Context(), listener.Addr().String(), must(net.Dial("tcp", listener.Addr().String())))
	if <-accepted; err == nil {
		t.Cleanup(func() { _, _ = dialled.Close(), far.Close() })
	}
	return dialled, far, from, err
}

func TestAFolderGuardsItsFiles(t *testing.T) {
	f := newFolder(t)
	for name, mode := range map[string]fs.FileMode{".": 0o700, "ca.key": 0o600, "client-ca.key": 0o600, "node.key": 0o600, "node.crt": 0o644} {
		if got := must(os.Stat(filepath.Join(f.Path, name))).Mode().Perm(); got != mode {
			t.Errorf("%s has the mode %v", name, got)
		}
	}
	must(0, os.Remove(f.Files("node").Key))
	before := text(f.Files("node").Cert) + text(f.Files("node").CA)
	_, again := f.CreateCAs()
	_, half := f.Issue(Node, "node", host)
	if !errors.Is(again, fs.ErrExist) || !errors.Is(half, fs.ErrExist) || len(must(os.ReadDir(f.Path))) != 7 {
		t.Errorf("got %v and %v, and the files %v", again, half, must(os.ReadDir(f.Path)))
	}
	f.Overwrite = true
	for name, words := range map[string]string{"ca": "a CA's files", "../up": "not a name", "": "not a name", "node": "not a host"} {
		_, err := f.Issue(Node, name, "db:7400")
		requireError(t, err, words)
	}
	if before != text(f.Files("node").Cert)+text(f.Files("node").CA) {
		t.Error("a file was overwritten")
	}
	// In a rotation, the CA that signs need not be the first of its file.
	write(f.Files("").CA, text(newFolder(t).Files("").CA)+text(f.Files("").CA))
	must(f.Issue(Node, "node", host))
	must(OpenServer(f.Files("node"), Node, host, quiet))
}

func TestBadFilesKeepTheOldOnesInForce(t *testing.T) {
	f, other := newFolder(t), newFolder(t)
	must(Folder{Path: f.Path, ValidFor: -time.Minute}.Issue(Node, "late", host))
	must(f.Issue(Node, "elsewhere", "db.example"))
	must(f.Issue(Node, "next", host))
	files, ca := f.Files("node"), text(f.Files("").CA)
	k := must(OpenServer(files, Node, host, quiet))
	first, pair := k.current.Load(), func(from Files) map[string]string {
		return map[string]string{files.Cert: text(from.Cert), files.Key: text(from.Key)}
	}
	for words, changes := range map[string]map[string]string{
		"does not match":       {files.Cert: text(f.Files("next").Cert)},
		"holds no certificate": {files.ClientCA: ""},
		"no private key":       {files.Key: text(files.Key)[:100]},
		"cut short":            {files.CA: ca + ca[:100]},
		"a CA of their own":    {files.ClientCA: text(files.ClientCA) + ca},
		"DER":                  {files.Cert: string(first.chain[0].Raw)},
		"1 MiB":                {files.CA: strings.Repeat(ca, 2000)},
		"expired at":           pair(f.Files("late")),
		"wrong name":           pair(f.Files("elsewhere")),
		"wrong role":           pair(f.Files("client")),
		"unknown CA":           pair(other.Files("node")),
	} {
		undo := map[string]string{}
		for path, changed := range changes {
			undo[path] = text(path)
			write(path, changed)
		}
		if requireError(t, k.reload(), words); k.current.Load() != first {
			t.Fatalf("files with the fault %q are in force", words)
		}
		for path, original := range undo {
			write(path, original)
		}
	}
	for path, changed := range pair(f.Files("next")) {
		write(path, "\uFEFF"+strings.ReplaceAll(changed, "\n", "\r\n"))
	}
	if err := k.reload(); err != nil || k.current.Load().chain[0].Subject.CommonName != "next" {
		t.Errorf("files as Windows saves them are not in force: %v", err)
	}
	for _, key := range []string{text(f.Files("next").Key), base64.StdEncoding.EncodeToString([]byte(text(f.Files("next").Key)))} {
		_, err := OpenClient(Files{Cert: files.Cert, Key: key})
		requireError(t, err, "in place of its path")
	}
}

func TestFilesSwappedAsAKubernetesSecretIs(t *testing.T) {
	old, next, mount := newFolder(t), newFolder(t), Folder{Path: t.TempDir()}
	point := func(at Folder) {
		must(0, os.Symlink(at.Path, mount.Path+"/..data_tmp"))
		must(0, os.Rename(mount.Path+"/..data_tmp", mount.Path+"/..data"))
	}
	point(old)
	for _, entry := range must(os.ReadDir(old.Path)) {
		must(0, os.Symlink("..data/"+entry.Name(), filepath.Join(mount.Path, entry.Name())))
	}
	server, client := must(OpenServer(mount.Files("node"), Node, host, quiet)), clientOf(mount.Files("client"))
	point(next)
	_, _, _, err := connect(t, client.Dialing(""), server.Accepting())
	requireError(t, err, "unknown CA")
	must(0, server.reload())
	if _, _, from, err := connect(t, client.Dialing(""), server.Accepting()); err != nil || *from.Identity != (Identity{Client, "client"}) {
		t.Errorf("got %v from %v", err, from.Identity)
	}
}

func TestAClientCannotPassForAServer(t *testing.T) {
	f := newFolder(t)
	authority := must(f.authority(Node))
	// These have the host's name, and two of them the cluster's CA, as a careless issuer might give them.
	for name, usage := range map[string][]x509.ExtKeyUsage{"no-usage": nil, "client-usage": {x509.ExtKeyUsageClientAuth}} {
		template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, ExtKeyUsage: usage, IPAddresses: []net.IP{net.ParseIP(host)}}
		must(f.store(name, must(authority.sign(template, f.ValidFor))))
	}
	must(f.Issue(Admin, "admin", host))
	for name, words := range map[string]string{"no-usage": "wrong role", "client-usage": "wrong usage", "admin": "unknown CA"} {
		impostor := credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(f.Files(name).Cert, f.Files(name).Key))}})
		_, _, _, err := connect(t, clientOf(f.Files("client")).Dialing("", Node), impostor)
		requireError(t, err, words)
	}
}

func TestAConnectionEndsWithItsCertificate(t *testing.T) {
	f := newFolder(t)
	server := must(OpenServer(f.Files("node"), Node, host, quiet))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go server.Watch(ctx)
	lasting, lastingFar, _, err := connect(t, clientOf(f.Files("client")).Dialing(""), server.Accepting())
	must(0, err)
	must(Folder{Path: f.Path, ValidFor: 2 * time.Second}.Issue(Client, "brief"))
	brief, _, _, err := connect(t, clientOf(f.Files("brief")).Dialing(""), server.Accepting())
	must(0, err)
	must(0, brief.SetDeadline(time.Now().Add(time.Minute)))
	if _, err := brief.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the connection ended with %v", err)
	}
	_, _, from, _ := connect(t, clientOf(f.Files("brief")).Dialing(""), server.Accepting())
	requireError(t, from.Fault, "expired at")

	must(lasting.Write([]byte{1}))
	must(lastingFar.Read(make([]byte, 1)))
}
