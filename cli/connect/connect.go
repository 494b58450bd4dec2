// Package connect holds the flags that tell a command where the cluster is, and who calls it.
package connect

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/signin"
)

// DefaultEndpoint is where `kaiso dev` listens unless told otherwise.
const DefaultEndpoint = "127.0.0.1:7400"

// Flags are shared by every command that talks to a cluster.
type Flags struct {
	Endpoint string
	Keyspace string
	// Timeout bounds each call, not the whole command.
	Timeout     time.Duration
	LowPriority bool

	login     signin.Login
	tokenFile string
}

// Register adds the flags to root and all of its subcommands.
func (f *Flags) Register(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&f.Endpoint, "endpoint", cmp.Or(os.Getenv("KAISO_ENDPOINT"), DefaultEndpoint),
		"agents to contact, as comma-separated `HOST:PORT`; also read from KAISO_ENDPOINT")
	flags.StringVar(&f.Keyspace, "keyspace", "default", "`NAME` of the keyspace")
	flags.DurationVar(&f.Timeout, "timeout", 10*time.Second, "time allowed for each call, retries included")
	flags.BoolVar(&f.LowPriority, "low-priority", false, "let a busy cluster serve other calls first")
	flags.StringVar(&f.login.CAFile, "ca", "", "use TLS, and trust the CAs in this PEM `FILE`; also read from KAISO_CA")
	flags.BoolVar(&f.login.TLS, "tls", false, "use TLS, and without --ca, trust the system's CAs")
	flags.StringVar(&f.login.ServerName, "server-name", "", "`NAME` that servers' certificates must be for (default: each one's host)")
	flags.StringVar(&f.login.CertFile, "cert", "", "PEM `FILE` of a client certificate; also read from KAISO_CERT")
	flags.StringVar(&f.login.KeyFile, "key-file", "", "PEM `FILE` of its key; also read from KAISO_KEY_FILE")
	flags.StringVar(&f.tokenFile, "token-file", "", "`FILE` that holds a token; KAISO_TOKEN may hold the token itself")
}

// Endpoints lists the agents to contact.
func (f *Flags) Endpoints() []string {
	return strings.Fields(strings.ReplaceAll(f.Endpoint, ",", " "))
}

// findLogin reads the environment here, since help prints a flag's default. A certificate
// given by flag sets KAISO_TOKEN aside, which would otherwise decide who calls.
func (f *Flags) findLogin() (login signin.Login, err error) {
	login = f.login
	if f.tokenFile != "" {
		if login.Token, err = signin.ReadToken(f.tokenFile); err != nil {
			return login, fmt.Errorf("--token-file: %w", err)
		}
	} else if login.CertFile == "" {
		login.Token = signin.Token(strings.TrimSpace(os.Getenv("KAISO_TOKEN")))
	}
	login.CAFile = cmp.Or(login.CAFile, os.Getenv("KAISO_CA"))
	login.CertFile = cmp.Or(login.CertFile, os.Getenv("KAISO_CERT"))
	login.KeyFile = cmp.Or(login.KeyFile, os.Getenv("KAISO_KEY_FILE"))
	return login, nil
}

// Config returns the SDK's settings.
func (f *Flags) Config() (kaiso.Config, error) {
	login, err := f.findLogin()
	return kaiso.Config{
		Endpoints: f.Endpoints(), Timeout: f.Timeout, LowPriority: f.LowPriority,
		TLS: login.TLS, CAFile: login.CAFile, CertFile: login.CertFile, KeyFile: login.KeyFile, ServerName: login.ServerName, Token: login.Token,
	}, err
}

// Client returns a new client, which the caller closes.
func (f *Flags) Client() (*kaiso.Client, error) {
	config, err := f.Config()
	if err != nil {
		return nil, err
	}
	return kaiso.New(config)
}

// Dial returns a connection to one agent or controller, for calls that the SDK does not make.
func (f *Flags) Dial(address string) (*grpc.ClientConn, error) {
	login, err := f.findLogin()
	if err != nil {
		return nil, err
	}
	options, err := login.DialOptions()
	if err != nil {
		return nil, err
	}
	return grpc.NewClient("passthrough:///"+address,
		append(options, grpc.WithNoProxy(), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(limits.MessageBytes)))...)
}
