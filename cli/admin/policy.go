package admin

import (
	"fmt"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func policyCommand(flags *connect.Flags) *cobra.Command {
	return group("policy", "Delete tier policies", &cobra.Command{
		Use: "delete NAME", Short: "Delete a tier policy; its nodes follow the next one, or are tuned automatically", Args: takes(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			response, err := call(command.Context(), flags, 0, kaisov1.AdminServiceClient.DeletePolicy, &kaisov1.DeletePolicyRequest{Name: arguments[0]})
			if err != nil {
				return err
			}
			if !response.Existed {
				return fmt.Errorf("no policy has the name %q: `kaiso status` lists the policies", arguments[0])
			}
			say(command, "tierpolicy/%s deleted", arguments[0])
			return nil
		},
	})
}
