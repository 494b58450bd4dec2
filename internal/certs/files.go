package certs

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"kaiso.dev/kaiso/internal/textfile"
)

const maxFileBytes = 1 << 20

// Files are the paths of PEM files.
type Files struct {
	// CA vouches for nodes, controllers and etcd. A client without one uses the system's.
	CA string `yaml:"ca"`
	// ClientCA vouches for clients and admins. Only servers have one.
	ClientCA string `yaml:"clientCA"`
	Cert     string `yaml:"cert"`
	Key      string `yaml:"key"`
}

// texts is what Files held at one reading.
type texts struct{ ca, clientCA, cert, key string }

// material is texts, parsed. A field is nil if it has no file.
type material struct {
	texts
	roots, clientRoots *x509.CertPool
	pair               *tls.Certificate
	chain              []*x509.Certificate
}

func (f Files) read() (t texts, err error) {
	read := func(path string) (text string) {
		if path != "" && err == nil {
			text, err = ReadFile(path)
		}
		return text
	}
	t = texts{read(f.CA), read(f.ClientCA), read(f.Cert), read(f.Key)}
	return t, err
}

// ReadFile returns the text of a small file that may hold a secret, which no error quotes.
func ReadFile(path string) (string, error) {
	const beginInBase64 = "LS0tLS1CRUdJTi"
	if strings.Contains(path, "-----BEGIN") || strings.Contains(path, beginInBase64) || strings.Contains(path, "\n") {
		return "", errors.New("a file's text was given in place of its path: name the file")
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(textfile.NewReader(file), maxFileBytes+1))
	if err != nil {
		return "", fmt.Errorf("%s is not readable as text, which PEM is and DER is not: %w", path, err)
	}
	if len(text) > maxFileBytes {
		return "", fmt.Errorf("%s is over the limit of 1 MiB: name the right file", path)
	}
	return string(text), nil
}

func (f Files) parse(t texts) (*material, error) {
	m := &material{texts: t}
	var rootsErr, clientRootsErr, pairErr error
	m.roots, rootsErr = parsePool(f.CA, t.ca)
	m.clientRoots, clientRootsErr = parsePool(f.ClientCA, t.clientCA)
	if f.Cert != "" {
		m.pair, m.chain, pairErr = f.parsePair(t)
	}
	return m, cmp.Or(rootsErr, clientRootsErr, pairErr)
}

func (f Files) parsePair(t texts) (*tls.Certificate, []*x509.Certificate, error) {
	chain, err := parseCertificates(f.Cert, t.cert)
	if err != nil {
		return nil, nil, err
	}
	pair, err := tls.X509KeyPair([]byte(t.cert), []byte(t.key))
	switch {
	case err == nil:
		return &pair, chain, nil
	case strings.Contains(err.Error(), "does not match"):
		return nil, nil, fmt.Errorf("the key in %s does not match the certificate in %s: give the key that it was issued for", f.Key, f.Cert)
	}
	return nil, nil, fmt.Errorf("%s holds no private key that can be used: give a whole, unencrypted one as PEM", f.Key)
}

func parsePool(path, text string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	certificates, err := parseCertificates(path, text)
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool, err
}

// parseCertificates refuses a file of which a part is damaged, as one is while it is being written.
func parseCertificates(path, text string) (certificates []*x509.Certificate, _ error) {
	block, rest := pem.Decode([]byte(text))
	for ; block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, certificate)
		}
	}
	switch begun := strings.Count(text, "-----BEGIN CERTIFICATE"); {
	case begun == 0:
		return nil, fmt.Errorf("%s holds no certificate: give a PEM file with a line -----BEGIN CERTIFICATE-----", path)
	case begun != len(certificates) || bytes.Contains(rest, []byte("-----")):
		return nil, fmt.Errorf("a certificate in %s is damaged or cut short: copy the file again", path)
	}
	return certificates, nil
}
