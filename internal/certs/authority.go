package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"
)

// clockSkew is how long before its making a certificate is valid.
const clockSkew = 5 * time.Minute

var hostPattern = regexp.MustCompile(`^(\*\.)?[A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*$`)

// Pair is a certificate and its key, as PEM.
type Pair struct{ Cert, Key []byte }

// Authority is a CA with its key.
type Authority struct {
	certificate *x509.Certificate
	key         any
}

// NewCA makes a CA that signs itself.
func NewCA(name string, validFor time.Duration) (Pair, error) {
	return Authority{}.sign(&x509.Certificate{
		// A name of its own tells a CA from the one that it replaces.
		Subject:  pkix.Name{CommonName: "kaiso " + name + " " + strings.ToLower(rand.Text()[:8])},
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, MaxPathLenZero: true,
	}, validFor)
}

// ParseAuthority finds the key's certificate, in a text that during a rotation holds another CA too.
// The names are for errors.
func ParseAuthority(names Files, ca Pair) (Authority, error) {
	candidates, err := parseCertificates(names.Cert, string(ca.Cert))
	for _, candidate := range candidates {
		pair, _, mismatch := names.parsePair(texts{cert: string(encode("CERTIFICATE", candidate.Raw)), key: string(ca.Key)})
		if err = mismatch; err != nil {
			continue
		}
		if err := checkDates(candidate); err != nil {
			return Authority{}, fmt.Errorf("the CA in %s %w", names.Cert, err)
		}
		return Authority{candidate, pair.PrivateKey}, nil
	}
	return Authority{}, err
}

// Renew returns the present pair if it is whole, is this CA's, names these hosts and has a third of its life left.
// Otherwise it makes a new one.
func (a Authority) Renew(present Pair, role Role, name string, hosts []string, validFor time.Duration, now time.Time) (Pair, error) {
	wanted, err := templateOf(role, name, hosts)
	if err != nil {
		return Pair{}, err
	}
	if _, chain, err := (Files{}).parsePair(texts{cert: string(present.Cert), key: string(present.Key)}); err == nil {
		leaf := chain[0]
		// One that ends with its CA would gain nothing.
		lasts := leaf.NotAfter.Sub(now) > leaf.NotAfter.Sub(leaf.NotBefore)/3 || leaf.NotAfter.Equal(a.certificate.NotAfter)
		if lasts && leaf.CheckSignatureFrom(a.certificate) == nil && identityOf(leaf) == (Identity{role, name}) &&
			slices.Equal(leaf.DNSNames, wanted.DNSNames) && slices.EqualFunc(leaf.IPAddresses, wanted.IPAddresses, net.IP.Equal) {
			return present, nil
		}
	}
	return a.sign(wanted, validFor)
}

func templateOf(role Role, name string, hosts []string) (*x509.Certificate, error) {
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: name, OrganizationalUnit: []string{string(role)}},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if role.Serves() {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, host := range hosts {
		switch address := net.ParseIP(host); {
		case address != nil:
			template.IPAddresses = append(template.IPAddresses, address)
		case hostPattern.MatchString(host):
			template.DNSNames = append(template.DNSNames, host)
		default:
			return nil, fmt.Errorf("%.100q is not a host: give a DNS name or an IP address, with no port", host)
		}
	}
	return template, nil
}

// sign makes a certificate that ends no later than its CA. The zero Authority signs it with its own key.
func (a Authority) sign(template *x509.Certificate, validFor time.Duration) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = time.Now().Add(-clockSkew), time.Now().Add(validFor), true
	if a.certificate == nil {
		a = Authority{template, key}
	} else if a.certificate.NotAfter.Before(template.NotAfter) {
		template.NotAfter = a.certificate.NotAfter
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	if err != nil {
		return Pair{}, fmt.Errorf("sign the certificate: %w", err)
	}
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	return Pair{encode("CERTIFICATE", certificate), encode("PRIVATE KEY", encodedKey)}, err
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
