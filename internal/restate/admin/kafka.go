package admin

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

const groupOption = "group.id"

// subscription is v1alpha1.Subscription in the form of the admin API.
type subscription struct {
	// Restate before 1.8.1 ignores the ID of a new subscription, and picks one itself.
	ID      string            `json:"id"`
	Source  string            `json:"source"`
	Sink    string            `json:"sink"`
	Options map[string]string `json:"options"`
}

func (s subscription) parse() v1alpha1.Subscription {
	var parsed v1alpha1.Subscription
	parsed.Cluster, parsed.Topic, _ = strings.Cut(strings.TrimPrefix(s.Source, "kafka://"), "/")
	parsed.Service, parsed.Handler, _ = strings.Cut(strings.TrimPrefix(s.Sink, "service://"), "/")
	parsed.ID, parsed.Group, parsed.Options = s.ID, s.Options[groupOption], s.Options
	delete(parsed.Options, groupOption)
	return parsed
}

// Subscriptions reads all Kafka subscriptions, sorted by id.
func (c Client) Subscriptions(ctx context.Context) ([]v1alpha1.Subscription, error) {
	var reply struct{ Subscriptions []subscription }
	list := request{method: http.MethodGet, resource: "subscriptions", timeout: readTimeout}
	if err := c.call(ctx, list, &reply); err != nil {
		return nil, err
	}
	if reply.Subscriptions == nil {
		return nil, notRestate("GET /subscriptions")
	}
	var all []v1alpha1.Subscription
	for _, s := range reply.Subscriptions {
		all = append(all, s.parse())
	}
	slices.SortFunc(all, func(a, b v1alpha1.Subscription) int { return cmp.Compare(a.ID, b.ID) })
	return all, nil
}

// unknownCluster matches Restate's words, since it has no code for that refusal.
var unknownCluster = regexp.MustCompile(`(?i)kafka cluster '.*' not found|cluster.* does not exist`)

// Subscribe creates a subscription. Before Restate 1.8.1, which knows it by its id, a repeat makes a second one.
func (w Writer) Subscribe(ctx context.Context, wanted v1alpha1.Subscription) error {
	body := subscription{
		ID:      wanted.ID,
		Source:  "kafka://" + wanted.Cluster + "/" + wanted.Topic,
		Sink:    "service://" + wanted.Service + "/" + wanted.Handler,
		Options: map[string]string{groupOption: wanted.Group},
	}
	maps.Copy(body.Options, wanted.Options)
	post := request{method: http.MethodPost, resource: "subscriptions", timeout: writeTimeout, body: body}
	switch err := w.call(ctx, post, nil); {
	case restate.IsConflict(err):
		return nil
	case restate.IsRefusal(err) && unknownCluster.MatchString(err.Error()):
		return restate.ErrNoKafkaCluster
	default:
		return err
	}
}

// Unsubscribe ends a subscription. It is not an error if there is none.
func (w Writer) Unsubscribe(ctx context.Context, id string) error {
	remove := request{method: http.MethodDelete, resource: "subscriptions", id: id, timeout: writeTimeout}
	return ignoreNotFound(w.call(ctx, remove, nil))
}

// KafkaClusters reads all Kafka clusters, sorted by name. Restate masks their credentials.
func (c Client) KafkaClusters(ctx context.Context) ([]restate.KafkaCluster, error) {
	var reply struct{ Clusters []restate.KafkaCluster }
	list := request{method: http.MethodGet, resource: "kafka-clusters", timeout: readTimeout}
	if err := c.call(ctx, list, &reply); err != nil {
		return nil, err
	}
	if reply.Clusters == nil {
		return nil, notRestate("GET /kafka-clusters")
	}
	slices.SortFunc(reply.Clusters, func(a, b restate.KafkaCluster) int { return cmp.Compare(a.Name, b.Name) })
	return reply.Clusters, nil
}

// SetKafkaCluster creates a Kafka cluster, or replaces all its properties. The error quotes none of the credentials.
func (w Writer) SetKafkaCluster(ctx context.Context, cluster restate.KafkaCluster, credentials []string) error {
	send := request{method: http.MethodPatch, resource: "kafka-clusters", id: cluster.Name, timeout: writeTimeout}
	send.body, send.hidden = cluster, credentials
	err := w.call(ctx, send, nil)
	if restate.HasStatus(err, http.StatusNotFound) {
		send.method, send.id = http.MethodPost, ""
		err = w.call(ctx, send, nil)
	}
	return err
}

// RemoveKafkaCluster fails with a conflict while a subscription names that Kafka cluster.
func (w Writer) RemoveKafkaCluster(ctx context.Context, name string) error {
	remove := request{method: http.MethodDelete, resource: "kafka-clusters", id: name, timeout: writeTimeout}
	return ignoreNotFound(w.call(ctx, remove, nil))
}
