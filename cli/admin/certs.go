package admin

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/internal/certs"
)

const year = 365 * 24 * time.Hour

func certsCommand() *cobra.Command {
	ca := certFilesCommand("ca", "Make the cluster's CA and the clients' CA", 0, 10*year,
		func(folder certs.Folder, _ []string) ([]string, error) { return folder.CreateCAs() })
	command := group("certs", "Make CAs and certificates, in a folder of this machine", ca,
		issueCommand(certs.Node, "an agent"), issueCommand(certs.Controller, "a controller"), issueCommand(certs.Etcd, "a member of etcd"),
		issueCommand(certs.Admin, "an admin of the whole cluster, who needs no grant"), issueCommand(certs.Client, "a client, which grants know as cert:NAME"))
	command.Example = "  kaiso certs ca --dir certs\n  kaiso certs node agent-1 --host agent-1.example.com --dir certs\n  kaiso certs admin alice --dir certs"
	return command
}

func issueCommand(role certs.Role, holder string) *cobra.Command {
	var hosts []string
	command := certFilesCommand(strings.TrimPrefix(string(role), "kaiso-")+" NAME", "Make NAME.crt and NAME.key for "+holder, 1, year,
		func(folder certs.Folder, arguments []string) ([]string, error) {
			if role.Serves() && len(hosts) == 0 {
				return nil, errors.New("--host is missing: give each DNS name and IP address at which others reach it")
			}
			return folder.Issue(role, arguments[0], hosts...)
		})
	if role.Serves() {
		command.Flags().StringSliceVar(&hosts, "host", nil, "a DNS name or IP address, as `HOST`, at which others reach it; may be repeated")
	}
	return command
}

func certFilesCommand(use, short string, arguments int, life time.Duration, create func(certs.Folder, []string) ([]string, error)) *cobra.Command {
	var folder certs.Folder
	command := &cobra.Command{
		Use: use + " --dir DIR", Short: short, Args: takes(arguments),
		RunE: func(command *cobra.Command, arguments []string) error {
			if folder.Path == "" {
				return errors.New("--dir is missing: name the folder of the CAs and the certificates")
			}
			if folder.ValidFor < time.Second {
				return fmt.Errorf("--valid-for is %s: give 1s or more, such as 2160h for 90 days", folder.ValidFor)
			}
			written, err := create(folder, arguments)
			if errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%w: add --overwrite to replace it", err)
			} else if err != nil {
				return err
			}
			for _, path := range written {
				say(command, "wrote %s", path)
			}
			return nil
		},
	}
	command.Flags().StringVar(&folder.Path, "dir", "", "`DIR` of the CAs and the certificates")
	command.Flags().DurationVar(&folder.ValidFor, "valid-for", life, "time until it expires")
	command.Flags().BoolVar(&folder.Overwrite, "overwrite", false, "replace files of the same name")
	return command
}
