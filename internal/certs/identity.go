// Package certs is Kaiso's TLS: the roles that certificates hold, the files that they come from,
// and the connections that they secure.
package certs

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Role is what a certificate's holder is. It is an organizational unit of the subject.
type Role string

// The cluster's CA vouches for the first three, and the clients' CA for the others.
const (
	Node       Role = "kaiso-node"
	Controller Role = "kaiso-controller"
	Etcd       Role = "kaiso-etcd"
	Admin      Role = "kaiso-admin"
	// Client is also the role of a certificate that names none.
	Client Role = "kaiso-client"
)

// Serves tells the parts of a cluster from its clients.
func (r Role) Serves() bool { return r == Node || r == Controller || r == Etcd }

// Identity is what a certificate says of its holder.
type Identity struct {
	Role Role
	Name string // The common name.
}

func identityOf(certificate *x509.Certificate) Identity {
	for _, role := range []Role{Node, Controller, Etcd, Admin} {
		if slices.Contains(certificate.Subject.OrganizationalUnit, string(role)) {
			return Identity{role, certificate.Subject.CommonName}
		}
	}
	return Identity{Client, certificate.Subject.CommonName}
}

// verify checks a chain, leaf first, and an empty host's name not at all. It returns when the chain expires.
func verify(chain []*x509.Certificate, roots *x509.CertPool, usage x509.ExtKeyUsage, host string) (expiry time.Time, _ error) {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}, DNSName: host}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	verified, err := chain[0].Verify(options)
	if err != nil {
		return expiry, explain(chain[0], err)
	}
	return slices.MinFunc(verified[0], func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter, nil
}

// explain says why a certificate was refused, in words that follow "the certificate".
func explain(leaf *x509.Certificate, err error) error {
	if mismatch, is := errors.AsType[x509.HostnameError](err); is {
		hosts := slices.Clone(leaf.DNSNames)
		for _, address := range leaf.IPAddresses {
			hosts = append(hosts, address.String())
		}
		return fmt.Errorf("has the wrong name: it is for %.200q, not for %q; use one of its names, or issue it for this one",
			strings.Join(hosts, ", "), mismatch.Host)
	}
	if _, is := errors.AsType[x509.UnknownAuthorityError](err); is {
		return fmt.Errorf("is signed by an unknown CA, %.64q: trust that CA, or use a certificate from a trusted one", leaf.Issuer.CommonName)
	}
	switch invalid, is := errors.AsType[x509.CertificateInvalidError](err); {
	case is && invalid.Reason == x509.Expired && checkDates(leaf) != nil:
		return checkDates(leaf)
	case is && invalid.Reason == x509.Expired:
		return fmt.Errorf("is signed by the CA %.64q, which %w", invalid.Cert.Subject.CommonName, checkDates(invalid.Cert))
	case is && invalid.Reason == x509.IncompatibleUsage:
		return errors.New("has the wrong usage: a client's needs client auth, and that of a node, a controller or etcd needs server auth too")
	}
	return fmt.Errorf("is not valid: %w", err)
}

func checkDates(certificate *x509.Certificate) error {
	switch now := time.Now(); {
	case now.After(certificate.NotAfter):
		return fmt.Errorf("expired at %s: issue a new one", certificate.NotAfter.UTC().Format(time.RFC3339))
	case now.Before(certificate.NotBefore):
		return fmt.Errorf("is not valid until %s: check the clocks", certificate.NotBefore.UTC().Format(time.RFC3339))
	}
	return nil
}

// checkRole takes any role if none is wanted.
func checkRole(leaf *x509.Certificate, wanted ...Role) error {
	if role := identityOf(leaf).Role; len(wanted) > 0 && !slices.Contains(wanted, role) {
		return fmt.Errorf("has the wrong role: it is a %s, and a %s is needed; `kaiso certs` makes one", role, wanted[0])
	}
	return nil
}
