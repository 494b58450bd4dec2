package certs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

// The names of a Folder's two CAs. With one for both, an etcd that trusts the nodes would trust every client.
const (
	clusterCA = "ca"
	clientCA  = "client-ca"
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][\w.@-]{0,63}$`)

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
		pair, err := NewCA(name, f.ValidFor)
		if err != nil {
			return written, err
		}
		paths, err := f.store(name, pair)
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
	template, err := templateOf(role, name, hosts)
	if err != nil {
		return nil, err
	}
	authority, err := f.authority(role)
	if err == nil {
		err = f.checkFree(name)
	}
	if err != nil {
		return nil, err
	}
	pair, err := authority.sign(template, f.ValidFor)
	if err != nil {
		return nil, err
	}
	return f.store(name, pair)
}

func (f Folder) authority(role Role) (Authority, error) {
	files := f.Files(clientCA)
	if role.Serves() {
		files = f.Files(clusterCA)
	}
	files = Files{Cert: files.Cert, Key: files.Key}
	t, err := files.read()
	if errors.Is(err, fs.ErrNotExist) {
		return Authority{}, fmt.Errorf("%w: make the CAs first, with `kaiso certs ca`", err)
	} else if err != nil {
		return Authority{}, err
	}
	return ParseAuthority(files, Pair{[]byte(t.cert), []byte(t.key)})
}

func (f Folder) checkFree(name string) error {
	for _, path := range []string{f.Files(name).Cert, f.Files(name).Key} {
		if _, err := os.Lstat(path); err == nil && !f.Overwrite {
			return fmt.Errorf("%s: %w", path, fs.ErrExist)
		}
	}
	return nil
}

func (f Folder) store(name string, pair Pair) (written []string, _ error) {
	files := f.Files(name)
	if err := f.write(files.Key, 0o600, pair.Key); err != nil {
		return nil, err
	}
	return []string{files.Cert, files.Key}, f.write(files.Cert, 0o644, pair.Cert)
}

// write makes a file appear whole, since a running process may read it at any moment.
func (f Folder) write(path string, mode fs.FileMode, text []byte) error {
	temporary, err := os.CreateTemp(f.Path, ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	_, err = temporary.Write(text)
	if err := errors.Join(err, temporary.Chmod(mode), temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	if f.Overwrite {
		return os.Rename(temporary.Name(), path)
	}
	return os.Link(temporary.Name(), path)
}
