package kaiso

import (
	"context"

	"google.golang.org/grpc"

	"kaiso.dev/kaiso/internal/signin"
)

// Token is a string that `kaiso token create` printed. Printing, logging or encoding one does not show it.
type Token = signin.Token

// dialOptions returns what every connection says of the client.
func (c Config) dialOptions() ([]grpc.DialOption, error) {
	options, err := signin.Login{
		TLS: c.TLS, CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile, ServerName: c.ServerName, Token: c.Token,
	}.DialOptions()
	if c.LowPriority {
		options = append(options, grpc.WithPerRPCCredentials(lowPriority{}))
	}
	return options, err
}

// lowPriority adds its metadata to every RPC of a connection.
type lowPriority struct{}

func (lowPriority) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"kaiso-priority": "low"}, nil
}

func (lowPriority) RequireTransportSecurity() bool { return false }
