package subscriptions

import (
	"cmp"
	"slices"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// Subscription is one that is declared, noted or in Restate. A declared one has no ID, and may have no group.
type Subscription = v1alpha1.Subscription

// Declared returns the subscriptions of some entries of spec.services.
func Declared(services ...v1beta1.Service) []Subscription {
	var all []Subscription
	for _, service := range services {
		for _, s := range service.Subscriptions {
			declared := Subscription{Service: service.Name, Options: s.Options}
			declared.Cluster, declared.Topic, declared.Handler, declared.Group = s.Cluster, s.Topic, s.Handler, s.Group
			all = append(all, declared)
		}
	}
	return all
}

// DefaultGroup names neither the RestateDeployment nor the handler, so that renaming one keeps the offsets.
func DefaultGroup(s Subscription) string { return "restate." + s.Service + "." + s.Topic }

// Describe names a subscription for people.
func Describe(s Subscription) string {
	return s.Cluster + "/" + s.Topic + " to " + s.Service + "/" + s.Handler
}

// Same reports whether two subscriptions feed one handler from one topic, in one group.
func Same(a, b Subscription) bool { return sameFeed(a, b) && a.Group == b.Group }

// Contains reports whether one of some subscriptions is the same as another.
func Contains(all []Subscription, one Subscription) bool {
	return slices.ContainsFunc(all, func(other Subscription) bool { return Same(other, one) })
}

// Covers reports whether a declared subscription would adopt another.
func Covers(declared, other Subscription) bool {
	return sameFeed(declared, other) && (declared.Group == "" || declared.Group == other.Group)
}

// Predecessor finds what a declared subscription has been so far, among earlier ones. Its handler may have changed.
// all are the ones that are declared now.
func Predecessor(declared Subscription, all, earlier []Subscription) (Subscription, bool) {
	isUndeclared := func(old Subscription) bool {
		return !slices.ContainsFunc(all, func(other Subscription) bool { return sameFeed(other, old) })
	}
	isRenamed := func(old Subscription) bool {
		return sameTopic(old, declared) && old.Service == declared.Service && isUndeclared(old)
	}
	isGroupNamed := func(old Subscription) bool {
		return old.Group != "" && slices.ContainsFunc(all, func(other Subscription) bool { return sameGroup(other, old) })
	}
	// If several handlers of one topic are renamed at once, their groups tell which is which.
	for _, matches := range []func(Subscription) bool{
		func(old Subscription) bool { return sameFeed(old, declared) },
		func(old Subscription) bool { return isRenamed(old) && old.Group == declared.Group },
		func(old Subscription) bool { return isRenamed(old) && !isGroupNamed(old) },
	} {
		if at := slices.IndexFunc(earlier, matches); at >= 0 {
			return earlier[at], true
		}
	}
	return Subscription{}, false
}

func sameTopic(a, b Subscription) bool { return a.Cluster == b.Cluster && a.Topic == b.Topic }

// sameFeed is true of two subscriptions that would invoke one handler twice for each record.
func sameFeed(a, b Subscription) bool {
	return sameTopic(a, b) && a.Service == b.Service && a.Handler == b.Handler
}

// sameGroup is true of two subscriptions that would each get only a part of the topic's records.
func sameGroup(a, b Subscription) bool { return sameTopic(a, b) && a.Group == b.Group }

// CheckGroups stalls on two subscriptions that would share a consumer group on one topic.
func CheckGroups(all []Subscription) result.Result {
	all = slices.Clone(all)
	for i, s := range all {
		all[i].Group = cmp.Or(s.Group, DefaultGroup(s))
		if at := slices.IndexFunc(all[:i], func(other Subscription) bool { return sameGroup(all[i], other) }); at >= 0 {
			return result.Stall(meta.InvalidSpec,
				"In spec.services, the subscriptions of %s and of %s have the same group %s, so each would miss the "+
					"records that the other gets. Give the new one a group of its own",
				Describe(all[at]), Describe(s), all[i].Group)
		}
	}
	return result.Result{}
}
