package restatemodel

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Subscription is a Kafka subscription, by the names in the admin API. The model has no records.
type Subscription struct {
	ID      string            `json:"id"`
	Source  string            `json:"source"`
	Sink    string            `json:"sink"`
	Options map[string]string `json:"options"`
}

// Group returns its consumer group.
func (s Subscription) Group() string { return s.Options["group.id"] }

// Subscribe makes a subscription under a new id, whether or not there is one like it. It reports false if there is no
// such handler.
func (s *Server) Subscribe(subscription Subscription) (Subscription, bool) {
	service, handler, _ := strings.Cut(strings.TrimPrefix(subscription.Sink, "service://"), "/")
	latest := s.Schema.Latest(service)
	if latest == nil || !slices.Contains(latest.Services[service].Handlers, handler) {
		return subscription, false
	}
	if subscription.ID == "" || s.IgnoresSubscriptionIDs {
		subscription.ID = fmt.Sprintf("sub_%04d", s.World.NextNumber())
	}
	s.write(s.Schema)
	s.Subscriptions = append(slices.Clone(s.Subscriptions), subscription)
	return subscription, true
}

// Unsubscribe reports false if there is no such subscription.
func (s *Server) Unsubscribe(id string) bool {
	at := s.findSubscription(id)
	if at >= 0 {
		s.write(s.Schema)
		s.Subscriptions = slices.Delete(slices.Clone(s.Subscriptions), at, at+1)
	}
	return at >= 0
}

func (s *Server) findSubscription(id string) int {
	return slices.IndexFunc(s.Subscriptions, func(subscription Subscription) bool { return subscription.ID == id })
}

func (s *Server) postSubscription(body []byte) (any, *refusal) {
	var wanted Subscription
	if err := json.Unmarshal(body, &wanted); err != nil {
		return nil, refuse(422, "%v", err)
	}
	if !s.IgnoresSubscriptionIDs && s.findSubscription(wanted.ID) >= 0 {
		return nil, refuse(409, "[META0009] subscription %s already exists", wanted.ID)
	}
	made, exists := s.Subscribe(wanted)
	if !exists {
		return nil, refuse(400, "[META0009] cannot find the handler of %s", wanted.Sink)
	}
	s.World.Subscribed(s, made)
	return made, nil
}

func (s *Server) deleteSubscription(id string) (any, *refusal) {
	if at := s.findSubscription(id); at >= 0 {
		s.World.Unsubscribing(s, s.Subscriptions[at])
	}
	return found(s.Unsubscribe(id))
}
