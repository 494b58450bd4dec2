package admin

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/signin"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func tokenCommand(flags *connect.Flags) *cobra.Command {
	return group("token", "Create and revoke tokens", &cobra.Command{
		Use: "create NAME", Short: "Print a new token, which has no grant yet", Args: takes(1),
		Long:    "Print a new token, which has no grant yet. The cluster gets only its hash, so it cannot be shown again.",
		Example: "  (umask 077; kaiso token create shop > shop.token)\n  kaiso access grant token:shop write --keyspace orders",
		RunE: func(command *cobra.Command, arguments []string) error {
			token := signin.NewToken()
			hash := signin.Hash(token)
			request := &kaisov1.CreateTokenRequest{Name: strings.TrimPrefix(arguments[0], access.TokenKind), TokenSha256: hash[:]}
			response, err := callAccess(command.Context(), flags, kaisov1.AccessServiceClient.CreateToken, request)
			if err == nil {
				_, err = fmt.Fprintln(command.OutOrStdout(), string(token))
				warn(command, response.Warnings)
			}
			return err
		},
	}, &cobra.Command{
		Use: "revoke NAME", Short: "Delete a token and its grants; calls on open connections are refused too", Args: takes(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			principal := access.TokenKind + strings.TrimPrefix(arguments[0], access.TokenKind)
			return revoke(command, flags, &kaisov1.RevokeRequest{Principal: principal, Scope: &kaisov1.RevokeRequest_All{All: true}}, "everything")
		},
	})
}

func accessCommand(flags *connect.Flags) *cobra.Command {
	return group("access", "Grant, list and revoke the access of token:NAME and cert:NAME",
		grantCommand(flags), revokeCommand(flags), listGrantsCommand(flags))
}

var errTwoScopes = errors.New("give only one of --keyspace, --cluster and --all")

func grantCommand(flags *connect.Flags) *cobra.Command {
	var cluster bool
	command := &cobra.Command{
		Use: "grant PRINCIPAL read|write|admin", Short: "Set a principal's level in --keyspace, or in the whole cluster", Args: takes(2),
		Example: "  kaiso access grant token:shop write --keyspace orders\n  kaiso access grant cert:alice admin --cluster",
		RunE: func(command *cobra.Command, arguments []string) error {
			request := &kaisov1.GrantRequest{
				Principal: arguments[0], Level: kaisov1.AccessLevel(kaisov1.AccessLevel_value["ACCESS_LEVEL_"+strings.ToUpper(arguments[1])]),
				Scope: &kaisov1.GrantRequest_Keyspace{Keyspace: flags.Keyspace},
			}
			scope := "keyspace/" + flags.Keyspace
			switch {
			case request.Level == access.None:
				return fmt.Errorf("%.70q is not a level: give read, write or admin", signin.Redact(arguments[1]))
			case cluster && command.Flags().Changed("keyspace"):
				return errTwoScopes
			case cluster:
				request.Scope, scope = &kaisov1.GrantRequest_Cluster{Cluster: true}, "the cluster"
			}
			response, err := callAccess(command.Context(), flags, kaisov1.AccessServiceClient.Grant, request)
			if err == nil {
				say(command, "%s has %s access to %s", request.Principal, access.Word(request.Level), scope)
				warn(command, response.Warnings)
			}
			return err
		},
	}
	command.Flags().BoolVar(&cluster, "cluster", false, "in the cluster and all of its keyspaces, present and future")
	return command
}

func revokeCommand(flags *connect.Flags) *cobra.Command {
	var cluster, all bool
	command := &cobra.Command{
		Use: "revoke PRINCIPAL", Short: "Take away a principal's grant on --keyspace, that on the cluster, or all", Args: takes(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			request := &kaisov1.RevokeRequest{Principal: arguments[0], Scope: &kaisov1.RevokeRequest_Keyspace{Keyspace: flags.Keyspace}}
			scope := "keyspace/" + flags.Keyspace
			switch {
			case cluster && all || (cluster || all) && command.Flags().Changed("keyspace"):
				return errTwoScopes
			case cluster:
				request.Scope, scope = &kaisov1.RevokeRequest_Cluster{Cluster: true}, "the cluster"
			case all:
				request.Scope, scope = &kaisov1.RevokeRequest_All{All: true}, "everything"
			}
			return revoke(command, flags, request, scope)
		},
	}
	command.Flags().BoolVar(&cluster, "cluster", false, "the grant on the cluster")
	command.Flags().BoolVar(&all, "all", false, "every grant, and a token itself")
	return command
}

// revoke fails if there was nothing to revoke, since a mistyped name must not pass for a closed door.
func revoke(command *cobra.Command, flags *connect.Flags, request *kaisov1.RevokeRequest, scope string) error {
	response, err := callAccess(command.Context(), flags, kaisov1.AccessServiceClient.Revoke, request)
	if err != nil {
		return err
	}
	warn(command, response.Warnings)
	if !response.Existed {
		return fmt.Errorf("%s has no such grant, so nothing was revoked: see `kaiso access list`", request.Principal)
	}
	say(command, "%s: revoked for %s", request.Principal, scope)
	return nil
}

type grantView struct {
	Principal  string `json:"principal"`
	Level      string `json:"level"`
	Keyspace   string `json:"keyspace,omitempty"`
	KeyspaceID uint64 `json:"keyspaceId,omitempty"`
	Deleted    bool   `json:"deleted,omitempty"`
}

func (g grantView) scope() string {
	switch {
	case g.Deleted:
		return fmt.Sprintf("keyspace/%s (deleted, ID %d)", g.Keyspace, g.KeyspaceID)
	case g.KeyspaceID != access.Cluster:
		return "keyspace/" + g.Keyspace
	}
	return "cluster"
}

func listGrantsCommand(flags *connect.Flags) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "list", Short: "List the tokens and the grants", Args: takes(0),
		RunE: func(command *cobra.Command, _ []string) error {
			response, err := callAccess(command.Context(), flags, kaisov1.AccessServiceClient.ListGrants, &kaisov1.ListGrantsRequest{})
			if err != nil {
				return err
			}
			grants := []grantView{}
			for _, g := range response.Grants {
				grants = append(grants, grantView{g.Principal, access.Word(g.Level), g.Keyspace, g.KeyspaceId, g.Deleted})
			}
			if asJSON {
				return writeJSON(command.OutOrStdout(), map[string]any{"grants": grants})
			}
			p := newPage(command.OutOrStdout())
			p.row("PRINCIPAL", "LEVEL", "ON")
			for _, g := range grants {
				p.row(g.Principal, g.Level, g.scope())
			}
			return p.Flush()
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}
