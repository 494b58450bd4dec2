package rig

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/signin"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Host is that of every address in a cluster.
const Host = "127.0.0.1"

const adminName = "admin"

// NewCerts returns a folder with new CAs, which overwrites.
func NewCerts(t *testing.T) certs.Folder {
	t.Helper()
	folder := certs.Folder{Path: t.TempDir(), ValidFor: 24 * time.Hour, Overwrite: true}
	_, err := folder.CreateCAs()
	Must(t, err)
	return folder
}

// Issue makes a certificate, for Host if its role serves.
func Issue(t *testing.T, folder certs.Folder, role certs.Role, name string) certs.Files {
	t.Helper()
	var hosts []string
	if role.Serves() {
		hosts = []string{Host}
	}
	_, err := folder.Issue(role, name, hosts...)
	Must(t, err)
	return folder.Files(name)
}

func (c *Cluster) issue(role certs.Role, name string) certs.Files {
	return Issue(c.t, c.Certs, role, name)
}

// keyring is for a part that runs in the test's process. It is nil without Options.Secure.
func (c *Cluster) keyring(role certs.Role, name string) *certs.Keyring {
	if !c.options.Secure {
		return nil
	}
	keyring, err := certs.OpenServer(c.issue(role, name), role, Host, slog.New(slog.DiscardHandler))
	Must(c.t, err)
	go keyring.Watch(c.t.Context())
	return keyring
}

// Login returns that of a certificate in Certs, or with no name, of a stranger. It is empty without Options.Secure.
func (c *Cluster) Login(name string) signin.Login {
	files := c.Certs.Files(name)
	switch {
	case !c.options.Secure:
		return signin.Login{}
	case name == "":
		return signin.Login{CAFile: files.CA}
	}
	return signin.Login{CAFile: files.CA, CertFile: files.Cert, KeyFile: files.Key}
}

// NewToken returns the login of a new token, which has no grant.
func (c *Cluster) NewToken(name string) signin.Login {
	c.t.Helper()
	login := c.Login("")
	login.Token = signin.NewToken()
	hash := signin.Hash(login.Token)
	_, err := c.Access().CreateToken(c.t.Context(), &kaisov1.CreateTokenRequest{Name: name, TokenSha256: hash[:]})
	Must(c.t, err)
	return login
}

// Grant returns once every live node has a grant in force. An empty keyspace is the cluster.
func (c *Cluster) Grant(principal string, level kaisov1.AccessLevel, keyspace string) {
	c.t.Helper()
	request := &kaisov1.GrantRequest{Principal: principal, Level: level, Scope: &kaisov1.GrantRequest_Keyspace{Keyspace: keyspace}}
	if keyspace == "" {
		request.Scope = &kaisov1.GrantRequest_Cluster{Cluster: true}
	}
	Eventually(c.t, "the grant to be in force", func() error {
		response, err := c.Access().Grant(c.t.Context(), request)
		Must(c.t, err)
		if len(response.Warnings) > 0 {
			return errors.New(response.Warnings[0])
		}
		return nil
	})
}
