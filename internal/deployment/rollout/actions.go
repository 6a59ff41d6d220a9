package rollout

import (
	"fmt"
	"strings"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/deployment/subscriptions"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// These are the actions that only a RestateDeployment has. The back-off of a write to Restate goes by its description.

// Register makes a version known to a Restate, or its latest again. The reply becomes a Receipt, and that
// to a dry run an Offer.
type Register struct {
	Server     ServerID
	Version    string
	Request    restate.Registration
	Superseded string
	// IfRoutedTo has deployment ids by service. If Restate routes otherwise by now, nothing is sent.
	IfRoutedTo map[string]string
	// Settings are sent right after it, in order, since a private service is public until then.
	Settings []v1alpha1.SettingValues
}

// ChangeSettings gives some services settings. One that is refused does not hold up the others.
type ChangeSettings struct {
	Server   ServerID
	Services []v1alpha1.SettingValues
	// IsHiding is true if it only makes them private. That must not wait out the back-off of a refused setting.
	IsHiding bool
}

// Subscribe creates a Kafka subscription.
type Subscribe struct {
	Server       ServerID
	Subscription v1alpha1.Subscription
}

// Unsubscribe ends a Kafka subscription.
type Unsubscribe struct {
	Server ServerID
	ID     string
}

// Deregister removes a deployment from a Restate for good.
type Deregister struct {
	Server ServerID
	ID     string
}

// RestoreSettings gives one service the settings that a rollback has reset.
type RestoreSettings struct {
	Server   ServerID
	Settings v1alpha1.ServiceSettings
}

// ResumeInvocations pins invocations to other deployments. One that fails does not hold up the others.
type ResumeInvocations struct {
	Server      ServerID
	Invocations []Resumption
}

// Resumption is the move of one invocation.
type Resumption struct {
	ID, Deployment string
	// MayPause allows a pause if Restate wants one first. A later round then resumes the invocation.
	MayPause bool
}

// Rescan discards the evidence that versions are idle, so that the next step rests on later scans.
type Rescan struct{}

// RereadRouting discards what is known of the routing.
type RereadRouting struct{}

// ForgetReceipt drops a receipt that a record has taken over.
type ForgetReceipt struct{ Version string }

// Count adds to the metrics. It follows the write that justifies it.
type Count struct{ Rollbacks, Moved, Returned int }

// Describe implements action.Action.
func (a Register) Describe() string {
	switch {
	case a.Request.DryRun:
		return "ask what " + a.Version + " offers"
	case a.Request.Force:
		return "register " + a.Version + " by force"
	}
	return "register " + a.Version
}

// Describe implements action.Action.
func (a ChangeSettings) Describe() string {
	var names []string
	for _, change := range a.Services {
		names = append(names, change.Service)
	}
	if a.IsHiding {
		return "make " + strings.Join(names, " and ") + " private"
	}
	return "change the settings of " + strings.Join(names, " and ")
}

// Describe implements action.Action.
func (a Subscribe) Describe() string { return "subscribe " + subscriptions.Describe(a.Subscription) }

// Describe implements action.Action.
func (a Unsubscribe) Describe() string { return "unsubscribe " + a.ID }

// Describe implements action.Action.
func (a Deregister) Describe() string { return "deregister " + a.ID }

// Describe implements action.Action.
func (a RestoreSettings) Describe() string { return "restore the settings of " + a.Settings.Service }

// Describe implements action.Action.
func (a ResumeInvocations) Describe() string {
	return fmt.Sprintf("resume %d invocations", len(a.Invocations))
}

// Describe implements action.Action.
func (Rescan) Describe() string { return "rescan" }

// Describe implements action.Action.
func (RereadRouting) Describe() string { return "reread the routing" }

// Describe implements action.Action.
func (a ForgetReceipt) Describe() string { return "forget the receipt of " + a.Version }

// Describe implements action.Action.
func (Count) Describe() string { return "count" }
