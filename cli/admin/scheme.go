package admin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func schemeCommand(flags *connect.Flags) *cobra.Command {
	return group("scheme", "Follow and steer the changes of nodes' schemes",
		historyCommand(flags), pauseCommand(flags), resumeCommand(flags), rollbackCommand(flags))
}

func historyCommand(flags *connect.Flags) *cobra.Command {
	return explaining(flags, "history", "List a node's last schemes, and what became of each", func(command *cobra.Command, node explanationView, asJSON bool) error {
		if asJSON {
			return writeJSON(command.OutOrStdout(), map[string]any{"history": node.History})
		}
		p := newPage(command.OutOrStdout())
		p.row("VERSION", "WRITTEN", "OUTCOME", "PLACEMENT")
		for _, change := range slices.Backward(node.History) {
			p.row(fmt.Sprint(change.Version), change.WrittenAt.Format(time.RFC3339), change.outcomeWords(), change.placement())
			p.row("", "", "", "  cause: "+change.Cause)
			if change.Verdict != "" {
				p.row("", "", "", "  verdict: "+change.Verdict)
			}
		}
		return p.Flush()
	})
}

// schemeTarget is a node, a policy, or with neither the whole cluster.
type schemeTarget struct {
	node   nodeView
	policy string
}

func (t schemeTarget) String() string {
	switch {
	case t.policy != "":
		return "tierpolicy/" + t.policy
	case t.node.ID != "":
		return "node/" + t.node.Name
	}
	return "schemes"
}

func onSchemeTarget(flags *connect.Flags, use, short string, run func(*cobra.Command, schemeTarget) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short,
		RunE: func(command *cobra.Command, arguments []string) error {
			var target schemeTarget
			if policy := command.Flags().Lookup("policy"); policy != nil && policy.Changed {
				if target.policy = policy.Value.String(); target.policy == "" {
					return errors.New("--policy is empty: name a policy")
				}
			}
			if len(arguments) > 1 || len(arguments) == 1 && target.policy != "" {
				return fmt.Errorf("usage: %s", command.UseLine())
			}
			if len(arguments) == 1 {
				nodes, err := findNodes(command, flags, arguments[0])
				if err != nil {
					return err
				}
				target.node = nodes[0]
			}
			return run(command, target)
		},
	}
}

func pauseCommand(flags *connect.Flags) *cobra.Command {
	return onSchemeTarget(flags, "pause [NODE]", "Keep the scheme of one node, or of all, as it is", func(command *cobra.Command, target schemeTarget) error {
		_, err := call(command.Context(), flags, 0, kaisov1.AdminServiceClient.PauseSchemes, &kaisov1.PauseSchemesRequest{NodeId: target.node.ID})
		if err == nil {
			say(command, "%s paused", target)
		}
		return err
	})
}

func resumeCommand(flags *connect.Flags) *cobra.Command {
	request := &kaisov1.ResumeSchemesRequest{}
	command := onSchemeTarget(flags, "resume [NODE | --policy NAME]", "Undo a pause, or start a stopped rollout again",
		func(command *cobra.Command, target schemeTarget) error {
			if target.policy != "" {
				request.Target = &kaisov1.ResumeSchemesRequest_Policy{Policy: target.policy}
			} else if target.node.ID != "" {
				request.Target = &kaisov1.ResumeSchemesRequest_NodeId{NodeId: target.node.ID}
			}
			_, err := call(command.Context(), flags, 0, kaisov1.AdminServiceClient.ResumeSchemes, request)
			if err == nil {
				say(command, "%s resumed", target)
			}
			return err
		})
	command.Flags().String("policy", "", "start the rollout of the policy `NAME` again")
	command.Flags().BoolVar(&request.Force, "force", false, "with --policy: keep its schemes even where they are slower")
	return command
}

func rollbackCommand(flags *connect.Flags) *cobra.Command {
	command := onSchemeTarget(flags, "rollback (NODE | --policy NAME)", "Give a node its previous scheme, or a policy's nodes its previous form",
		func(command *cobra.Command, target schemeTarget) error {
			request := &kaisov1.RollBackSchemeRequest{Target: &kaisov1.RollBackSchemeRequest_Policy{Policy: target.policy}}
			then := "its nodes go back in waves, until it is changed or `kaiso scheme resume --policy " + target.policy + "`"
			if target.node.ID != "" {
				request.Target, request.Version = &kaisov1.RollBackSchemeRequest_NodeId{NodeId: target.node.ID}, target.node.WantedSchemeVersion
				then = "it is paused until `kaiso scheme resume " + target.node.Name + "`"
			}
			if cmp.Or(target.policy, target.node.ID) == "" {
				return fmt.Errorf("usage: %s", command.UseLine())
			}
			_, err := call(command.Context(), flags, 0, kaisov1.AdminServiceClient.RollBackScheme, request)
			if err == nil {
				say(command, "%s rolled back; %s", target, then)
			}
			return err
		})
	command.Flags().String("policy", "", "roll back the latest change of the policy `NAME`")
	return command
}
