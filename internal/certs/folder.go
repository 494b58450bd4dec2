package certs

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// The names of a Folder's two CAs. With one for both, an etcd that trusts the nodes would trust every client.
const (
	clusterCA = "ca"
	clientCA  = "client-ca"
)

// clockSkew is how long before its making a certificate is valid.
const clockSkew = 5 * time.Minute

var (
	namePattern = regexp.MustCompile(`^[A-Za-z0-9][\w.@-]{0,63}$`)
	hostPattern = regexp.MustCompile(`^(\*\.)?[A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*$`)
)

// CheckName refuses what is no name for a certificate or a token.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf(`%.70q is not a name: use 1 to 64 letters, digits and any of "._@-", with a letter or a digit first`, name)
	}
	return nil
}

// Folder makes CAs and certificates, each as NAME.crt and NAME.key.
type Folder struct {
	Path     string
	ValidFor time.Duration
	// Without Overwrite, a file that exists is an fs.ErrExist, and nothing changes.
	Overwrite bool
}

// Files returns the files of a server with a certificate from the folder. A client's are the same, less ClientCA.
func (f Folder) Files(name string) Files {
	base := filepath.Join(f.Path, name)
	return Files{CA: filepath.Join(f.Path, clusterCA+".crt"), ClientCA: filepath.Join(f.Path, clientCA+".crt"), Cert: base + ".crt", Key: base + ".key"}
}

// CreateCAs makes the folder, the cluster's CA and the clients'. It returns the paths that it wrote.
func (f Folder) CreateCAs() (written []string, _ error) {
	if err := cmp.Or(os.MkdirAll(f.Path, 0o700), f.checkFree(clusterCA), f.checkFree(clientCA)); err != nil {
		return nil, err
	}
	for _, name := range []string{clusterCA, clientCA} {
		paths, err := f.create(name, &x509.Certificate{
			// A name of its own tells a CA from the one that it replaces.
			Subject:  pkix.Name{CommonName: "kaiso " + name + " " + strings.ToLower(rand.Text()[:8])},
			KeyUsage: x509.KeyUsageCertSign, IsCA: true, MaxPathLenZero: true,
		}, nil, nil)
		if written = append(written, paths...); err != nil {
			return written, err
		}
	}
	return written, nil
}

// Issue makes a certificate, which ends no later than its CA. Only a role that serves has hosts.
func (f Folder) Issue(role Role, name string, hosts ...string) (written []string, _ error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	if name == clusterCA || name == clientCA {
		return nil, fmt.Errorf("%q is the name of a CA's files: choose another", name)
	}
	authority, template := f.Files(clientCA), &x509.Certificate{
		Subject:  pkix.Name{CommonName: name, OrganizationalUnit: []string{string(role)}},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if role.Serves() {
		authority, template.ExtKeyUsage = f.Files(clusterCA), append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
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
	issuer, key, err := loadAuthority(Files{Cert: authority.Cert, Key: authority.Key})
	if err == nil {
		err = f.checkFree(name)
	}
	if err != nil {
		return nil, err
	}
	return f.create(name, template, issuer, key)
}

// loadAuthority finds the key's certificate, in a file that during a rotation holds another CA too.
func loadAuthority(files Files) (issuer *x509.Certificate, key any, _ error) {
	t, err := files.read()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("%w: make the CAs first, with `kaiso certs ca`", err)
	} else if err != nil {
		return nil, nil, err
	}
	candidates, err := parseCertificates(files.Cert, t.cert)
	for _, candidate := range candidates {
		t.cert = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: candidate.Raw}))
		pair, _, mismatch := files.parsePair(t)
		if err = mismatch; err != nil {
			continue
		}
		if err := checkDates(candidate); err != nil {
			return nil, nil, fmt.Errorf("the CA in %s %w", files.Cert, err)
		}
		return candidate, pair.PrivateKey, nil
	}
	return nil, nil, err
}

func (f Folder) checkFree(name string) error {
	for _, path := range []string{f.Files(name).Cert, f.Files(name).Key} {
		if _, err := os.Lstat(path); err == nil && !f.Overwrite {
			return fmt.Errorf("%s: %w", path, fs.ErrExist)
		}
	}
	return nil
}

// create signs a certificate with its own key if it has no issuer.
func (f Folder) create(name string, template, issuer *x509.Certificate, issuerKey any) (written []string, _ error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = time.Now().Add(-clockSkew), time.Now().Add(f.ValidFor), true
	if issuer == nil {
		issuer, issuerKey = template, key
	} else if issuer.NotAfter.Before(template.NotAfter) {
		template.NotAfter = issuer.NotAfter
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey)
	if err != nil {
		return nil, fmt.Errorf("sign the certificate: %w", err)
	}
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	files := f.Files(name)
	if err := f.write(files.Key, 0o600, &pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey}); err != nil {
		return nil, err
	}
	return []string{files.Cert, files.Key}, f.write(files.Cert, 0o644, &pem.Block{Type: "CERTIFICATE", Bytes: certificate})
}

// write makes a file appear whole, since a running process may read it at any moment.
func (f Folder) write(path string, mode fs.FileMode, block *pem.Block) error {
	temporary, err := os.CreateTemp(f.Path, ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	if err := errors.Join(pem.Encode(temporary, block), temporary.Chmod(mode), temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	if f.Overwrite {
		return os.Rename(temporary.Name(), path)
	}
	return os.Link(temporary.Name(), path)
}
