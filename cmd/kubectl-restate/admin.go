package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/plugin/reach"
	"github.com/restate-gitops/restate-operator/internal/restate/admin"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

// These are the variables that Restate's own CLI reads.
const (
	addressVariable = "RESTATE_ADMIN_URL"
	tokenVariable   = "RESTATE_AUTH_TOKEN" //nolint:gosec // It is the name of a variable.
)

// adminAccess says how a Restate is reached.
type adminAccess struct {
	*connection
	address, token string
}

func addressFlag(k *connection, cmd *cobra.Command) *adminAccess {
	a := &adminAccess{connection: k}
	cmd.Flags().StringVar(&a.address, "admin-url", "",
		"Restate's admin API, in place of a port-forward. For a Restate outside the cluster it defaults to $"+addressVariable)
	return a
}

func adminFlags(k *connection, cmd *cobra.Command) *adminAccess {
	a := addressFlag(k, cmd)
	cmd.Flags().StringVar(&a.token, "admin-token", "",
		"A bearer token. Except in a port-forward, it defaults to $"+tokenVariable)
	return a
}

// open returns the way to an admin API. It has no Ended unless it is a port-forward.
//
// A URL in a spec is never called directly. Whoever can edit the spec would get the user's token, and their network.
func (a *adminAccess) open(ctx context.Context, endpoint v1beta1.Endpoint, localPort int32) (reach.Tunnel, error) {
	if a.address == "" {
		tunnel, err := a.reach.Admin(ctx, endpoint, localPort)
		if err == nil {
			return tunnel, nil
		}
		if !errors.Is(err, reach.ErrOutside) {
			return tunnel, fmt.Errorf("%s cannot be reached: %w. docs/incidents.md lists the rights that this needs, "+
				"and --admin-url takes another way", urls.Describe(endpoint), err)
		}
	}
	address := strings.TrimSpace(cmp.Or(a.address, os.Getenv(addressVariable)))
	if address == "" {
		return reach.Tunnel{}, fmt.Errorf("no port-forward leads to %s. Give its admin API with --admin-url or $%s, "+
			"and a token with $%s if it needs one", urls.Describe(endpoint), addressVariable, tokenVariable)
	}
	parsed, err := url.Parse(address)
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Host == "" {
		// The error does not repeat the text, which can hold a password.
		return reach.Tunnel{}, errors.New("the admin URL must be of the form http[s]://host[:port][/path]")
	}
	return reach.Tunnel{URL: parsed}, nil
}

func (a *adminAccess) client(ctx context.Context, endpoint v1beta1.Endpoint) (admin.Client, error) {
	// The tunnel lasts as long as the program, so that a move which is interrupted can resume what it has paused.
	lifetime, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, giveUp)()
	tunnel, err := a.open(lifetime, endpoint, 0)
	if err != nil {
		return admin.Client{}, err
	}
	token := a.token
	if tunnel.Ended == nil {
		// The variable's token is for the address that the user has given, and not for any pod that a spec names.
		token = cmp.Or(token, os.Getenv(tokenVariable))
	}
	var policy admin.Policy
	return admin.NewDialer(policy, policy.Transport()).Client(tunnel.URL, strings.TrimSpace(token))
}
