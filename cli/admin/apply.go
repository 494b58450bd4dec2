package admin

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
	"kaiso.dev/kaiso/internal/resource"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func applyCommand(flags *connect.Flags) *cobra.Command {
	var files []string
	request := &kaisov1.ApplyRequest{}
	command := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create or change keyspaces and tier policies",
		Long:  "Create or change the Keyspace and TierPolicy documents of YAML files: all of them, or none.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if len(files) == 0 {
				return errors.New("-f is missing: name a YAML file, or - for standard input")
			}
			for _, file := range files {
				resources, err := readResources(file, command.InOrStdin())
				if err != nil {
					return err
				}
				request.Resources = append(request.Resources, resources...)
			}
			response, err := call(command.Context(), flags, 0, kaisov1.AdminServiceClient.Apply, request)
			if err != nil {
				return err
			}
			for i, change := range response.Changes {
				outcome := enumWord(change, "CHANGE_")
				if request.DryRun {
					outcome += " (dry run)"
				}
				fmt.Fprintln(command.OutOrStdout(), resource.Title(request.Resources[i]), outcome)
			}
			warn(command, response.Warnings)
			return nil
		},
	}
	command.Flags().StringArrayVarP(&files, "filename", "f", nil, "YAML `FILE`, or - for standard input; may be repeated")
	command.Flags().BoolVar(&request.DryRun, "dry-run", false, "check against the cluster, but change nothing")
	return command
}

func readResources(path string, input io.Reader) ([]*kaisov1.Resource, error) {
	if path == "-" {
		return resource.Read("standard input", input)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return resource.Read(path, file)
}

func enumWord(value fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.TrimPrefix(value.String(), prefix))
}
