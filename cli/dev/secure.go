package dev

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/grpc"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/signin"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	loopback        = "127.0.0.1"
	certificateLife = 10 * 365 * 24 * time.Hour
	adminName       = "admin"
	adminToken      = "dev-admin"
)

// security is what --secure adds. Without that flag it is zero, which means no TLS.
type security struct {
	folder certs.Folder
	// etcd serves with the first, and kaiso dev reads it with the second.
	etcd, reader *certs.Keyring
	log          *slog.Logger
	admin        signin.Login
	tokenFile    string
}

// secure makes the certificates that DIR/certs lacks, and follows its own until ctx ends.
func (c *cluster) secure(ctx context.Context) (s security, err error) {
	if s.folder.Path, err = filepath.Abs(filepath.Join(c.dir, "certs")); err != nil {
		return s, err
	}
	s.folder.ValidFor, s.log = certificateLife, slog.New(slog.NewTextHandler(c.log.Writer(), nil))
	keep := func(_ []string, failure error) {
		if err == nil && !errors.Is(failure, fs.ErrExist) {
			err = failure
		}
	}
	keep(s.folder.CreateCAs())
	keep(s.folder.Issue(certs.Admin, adminName))
	keep(s.folder.Issue(certs.Etcd, "etcd", loopback, "localhost"))
	keep(s.folder.Issue(certs.Controller, "controller", loopback, "localhost"))
	for i := range c.nodes {
		keep(s.folder.Issue(certs.Node, agentName(i), loopback, "localhost"))
	}
	if err == nil {
		s.etcd, err = certs.OpenServer(s.folder.Files("etcd"), certs.Etcd, loopback, s.log)
	}
	if err == nil {
		s.reader, err = certs.OpenServer(s.folder.Files("controller"), certs.Controller, loopback, s.log)
	}
	if err != nil {
		return s, fmt.Errorf("%w; without %s, kaiso dev makes all of its files anew", err, s.folder.Path)
	}
	go s.etcd.Watch(ctx)
	go s.reader.Watch(ctx)
	admin := s.folder.Files(adminName)
	s.admin, s.tokenFile = signin.Login{CAFile: admin.CA, CertFile: admin.Cert, KeyFile: admin.Key}, filepath.Join(s.folder.Path, "admin.token")
	return s, nil
}

func (s security) on() bool { return s.etcd != nil }

func (s security) controllerFlags() []string {
	if !s.on() {
		return nil
	}
	files := s.folder.Files("controller")
	return []string{"--ca", files.CA, "--client-ca", files.ClientCA, "--cert", files.Cert, "--key-file", files.Key}
}

// keepToken makes the admin's token, unless both its file and its grant are left from an earlier run.
func (s security) keepToken(ctx context.Context, controller *grpc.ClientConn) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	client, principal := kaisov1.NewAccessServiceClient(controller), access.TokenKind+adminToken
	listed, err := client.ListGrants(ctx, &kaisov1.ListGrantsRequest{})
	if err != nil {
		return err
	}
	granted := slices.ContainsFunc(listed.Grants, func(g *kaisov1.ListedGrant) bool { return g.Principal == principal && g.Level != access.None })
	if _, err := signin.ReadToken(s.tokenFile); err == nil && granted {
		return nil
	}
	token := signin.NewToken()
	hash := signin.Hash(token)
	if _, err := client.Revoke(ctx, &kaisov1.RevokeRequest{Principal: principal, Scope: &kaisov1.RevokeRequest_All{All: true}}); err != nil {
		return err
	}
	if err := os.WriteFile(s.tokenFile, []byte(token+"\n"), 0o600); err != nil {
		return err
	}
	if _, err := client.CreateToken(ctx, &kaisov1.CreateTokenRequest{Name: adminToken, TokenSha256: hash[:]}); err != nil {
		return err
	}
	_, err = client.Grant(ctx, &kaisov1.GrantRequest{Principal: principal, Level: access.Admin, Scope: &kaisov1.GrantRequest_Cluster{Cluster: true}})
	return err
}
