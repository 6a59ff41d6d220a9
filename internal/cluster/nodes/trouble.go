package nodes

import (
	"fmt"
	"slices"

	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
)

// stage is how far a node has got on its way from having no pod to serving.
type stage uint64

const (
	podMissing stage = iota
	podFailing
	podStarting
	portSilent
	surveyFailing
	joining
	gossiping
	joiningMetadata
	catchingUp
	unready
	serving
)

// symptoms complete a sentence that begins with "restate-0, which".
var symptoms = map[stage]string{
	podMissing:      "has no pod yet",
	podStarting:     "is not running yet",
	portSilent:      "does not answer on port 5122",
	surveyFailing:   "does not answer status queries on port 5122",
	joining:         "has not joined the cluster",
	gossiping:       "the other nodes do not list as alive yet",
	joiningMetadata: "has not joined the metadata cluster",
	catchingUp:      "has partitions that have not caught up",
	unready:         "is not ready",
}

// A partition that has no data on its node asks the snapshot store first, and does not open if that fails.
const adviseOnSnapshots = "If the cluster has a snapshot store, no partition opens while that cannot be read"

// AdviseOnPort says what to check if the node port cannot be asked.
func (c Cluster) AdviseOnPort() string {
	const onPolicies = "that the NetworkPolicies let the operator reach that port"
	if c.CertifiedName == "" {
		return "Check " + onPolicies
	}
	return fmt.Sprintf("Check that the nodes trust the authority of the certificate in spec.security.nodePortTls, "+
		"that its ca.crt has signed theirs, that those are for names such as %s, and %s", c.CertifiedName, onPolicies)
}

// stageOf looks only at nodes that have a place in the StatefulSet. Any other may be gone for good, and
// must then not hold everything up.
func (c Cluster) stageOf(p Pod) stage {
	member := c.Member(p.Name)
	switch {
	// Restate says better than a probe does why a node is not ready.
	case p.Trouble.Found() && !p.Ready && p.Trouble.Cause != diagnose.NotReady:
		return podFailing
	case !p.Exists:
		return podMissing
	case !p.Running:
		return podStarting
	case p.Health == nil:
		return portSilent
	case c.Survey == nil && p.HasJoined():
		return surveyFailing
	case member == nil:
		return joining
	case member.State != alive || member.Incarnation != p.Health.Incarnation:
		// The second is a survey from before its restart.
		return gossiping
	case c.joinsMetadata(member, p.Health):
		return joiningMetadata
	case len(c.lagging(member)) > 0:
		return catchingUp
	case !p.Ready:
		return unready
	}
	return serving
}

// Trouble says in a few words why a node cannot be relied on, or gives "".
func (c Cluster) Trouble(p Pod) string {
	if reached := c.stageOf(p); reached != podFailing {
		return symptoms[reached]
	}
	return p.Trouble.Symptom
}

// Describe names a node that is in trouble, with the cause and the next step.
func (c Cluster) Describe(p Pod) string {
	subject := p.Name + ", which "
	readLog := fmt.Sprintf("If that lasts, read its log: kubectl -n %s logs %s", c.Namespace, p.Name)
	switch c.stageOf(p) {
	case podFailing:
		return subject + p.Trouble.Predicate(c.Reported)
	case podMissing, podStarting:
		return subject + c.Trouble(p)
	case portSilent:
		return fmt.Sprintf("%s%s%s. %s. %s", subject, c.Trouble(p), because(p.HealthErr), c.AdviseOnPort(), readLog)
	case surveyFailing:
		return fmt.Sprintf("%s%s%s. %s", subject, c.Trouble(p), because(c.SurveyErr), readLog)
	case catchingUp:
		return fmt.Sprintf("%s%s. %s. %s", subject, c.Trouble(p), readLog, adviseOnSnapshots)
	default:
		return fmt.Sprintf("%s%s. %s", subject, c.Trouble(p), readLog)
	}
}

func because(cause error) string {
	if cause == nil {
		return ""
	}
	return ": " + cause.Error()
}

// Awaited says what keeps the cluster from being healthy, or gives "". It overlooks the pod named except.
func (c Cluster) Awaited(except string) string {
	var troubled []Pod
	for _, p := range slices.Backward(c.Pods) {
		if p.Name != except && c.stageOf(p) != serving {
			troubled = append(troubled, p)
		}
	}
	if len(troubled) > 0 {
		// A node that is away is likely to be what troubles the others.
		away := slices.IndexFunc(troubled, func(p Pod) bool { return c.stageOf(p) <= portSilent })
		return c.Describe(troubled[max(away, 0)])
	}
	if partitions := c.Partitions(); partitions.Available < partitions.Total {
		return fmt.Sprintf("each partition to have a leader. %s. If that lasts, read the log: kubectl -n %s logs %s",
			adviseOnSnapshots, c.Namespace, c.SurveyedBy)
	}
	return ""
}
