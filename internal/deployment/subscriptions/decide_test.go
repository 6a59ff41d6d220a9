package subscriptions

import (
	"regexp"
	"strings"
	"testing"

	"github.com/restate-gitops/restate-operator/api/meta"
)

// sub reads "id handler group", where - stands for nothing. It feeds Cart from main/orders.
func sub(text string, options ...string) Subscription {
	words := strings.Split(strings.ReplaceAll(text, "-", ""), " ")
	s := Subscription{Service: "Cart", Options: map[string]string{}}
	s.ID, s.Cluster, s.Topic, s.Handler, s.Group = words[0], "main", "orders", words[1], strings.Replace(words[2], "default", "restate.Cart.orders", 1)
	for _, option := range options {
		s.Options[option] = "set"
	}
	return s
}

func subs(all ...Subscription) []Subscription { return all }

var madeUpID = regexp.MustCompile(`sub_10[0-9a-f]{21}`)

func show(all []Subscription) string {
	var shown []string
	for _, s := range all {
		shown = append(shown, madeUpID.ReplaceAllString(s.ID, "new")+" "+s.Handler+" "+strings.Replace(s.Group, "restate.Cart.orders", "default", 1))
	}
	return strings.Join(shown, ", ")
}

func TestTheNextStep(t *testing.T) {
	run, ours, unrelated := sub("- run -"), sub("1 run default"), Subscription{Service: "Mail"}
	mistyped, mirrored := run, run
	mistyped.Service, mirrored.Cluster = "Kart", "mirror"
	for name, test := range map[string]struct {
		State
		notes, end, create, says string
		reason                   meta.Reason
	}{
		"a new one is noted and made": {State: State{Declared: subs(run)}, notes: "new run default", create: "new run default"},
		"one that is in force stays":  {State: State{Declared: subs(run), Noted: subs(ours), Existing: subs(marked(ours))}, notes: "1 run default"},
		"a lost reply is not repeated": {
			State: State{Declared: subs(run), Noted: subs(sub("sent run default")), Existing: subs(ours)}, notes: "1 run default",
		},
		"a second one is ended": {
			State: State{Declared: subs(run), Noted: subs(ours), Existing: subs(ours, sub("2 run default"))}, notes: "1 run default", end: "2 run default",
		},
		"one that Restate has lost returns with its id and its group": {
			State: State{Declared: subs(run), Noted: subs(sub("1 run adopted"))}, notes: "1 run adopted", create: "1 run adopted",
		},
		"one that moves to another Restate keeps its group": {
			State: State{Declared: subs(run), NotedElsewhere: subs(sub("1 run adopted"))}, notes: "new run adopted", create: "new run adopted",
		},

		"a new option ends it first": {
			State: State{Declared: subs(sub("- run -", "client.id")), Noted: subs(ours), Existing: subs(marked(ours))}, notes: "1 run default", end: "1 run default",
		},
		"so does a dropped option": {
			State: State{Declared: subs(run), Noted: subs(ours), Existing: subs(marked(sub("1 run default", "client.id")))}, notes: "1 run default", end: "1 run default",
		},
		"so does a new handler": {
			State: State{Declared: subs(sub("- spare -")), Noted: subs(ours), Existing: subs(ours)}, notes: "1 run default", end: "1 run default",
		},
		"which then goes on under its id": {
			State: State{Declared: subs(sub("- spare -")), Noted: subs(sub("1 run adopted")), Existing: subs(unrelated)}, notes: "1 spare adopted", create: "1 spare adopted",
		},
		"but not in the plan that makes sure of the old one's end": {
			State: State{Declared: subs(sub("- spare -")), Noted: subs(ours)}, notes: "1 spare default", end: "1 run default",
		},
		"two renamed handlers are told apart by their groups": {
			State: State{
				Declared: subs(sub("- pending b"), sub("- later -")),
				Noted:    subs(sub("1 run a"), sub("2 spare b")), Existing: subs(sub("1 run a"), sub("2 spare b")),
			},
			notes: "2 spare b, 1 run a",
		},
		"a mistyped service ends nothing": {
			State: State{Declared: subs(mistyped), Noted: subs(ours), Existing: subs(ours)}, notes: "1 run default",
		},
		"nor does another Kafka cluster, until it is subscribed to": {
			State: State{Declared: subs(mirrored), Noted: subs(ours), Existing: subs(ours)}, notes: "new run default, 1 run default", create: "new run default",
		},
		"the old handler is fed until the new one is served": {
			State: State{Declared: subs(sub("- pending -")), Noted: subs(ours), Existing: subs(ours)}, notes: "1 run default",
		},
		"a new group waits for the end of the old one": {
			State: State{Declared: subs(sub("- run other")), Noted: subs(ours), Existing: subs(ours)}, notes: "1 run default", end: "1 run default",
		},

		"one made by hand is adopted with its group and its options": {
			State: State{Declared: subs(run), Existing: subs(sub("1 run hand", "client.id"))}, notes: "1 run hand", says: "Set group to hand",
		},
		"and is noted before an option replaces it": {
			State: State{Declared: subs(sub("- run -", "client.id")), Existing: subs(sub("1 run hand"))}, notes: "1 run hand",
		},
		"one in another group would invoke each record twice": {
			State: State{Declared: subs(sub("- run mine")), Existing: subs(sub("1 run hand"))}, reason: meta.SubscriptionRefused, says: "invoked twice",
		},
		"one in the same group would take some of the records": {
			State: State{Declared: subs(sub("- run hand")), Existing: subs(sub("1 spare hand"))}, reason: meta.SubscriptionRefused, says: "Set another group",
		},
		"a twin that a person adds later is warned of": {
			State: State{Declared: subs(run), Noted: subs(ours), Existing: subs(ours, sub("2 run hand"))}, notes: "1 run default", says: "invoked twice",
		},
		"two that share a group change nothing": {
			State: State{Declared: subs(run, sub("- spare -")), Noted: subs(ours), Existing: subs(ours)}, notes: "1 run default", reason: meta.InvalidSpec, says: "a group of its own",
		},

		"one that has left the spec is ended, and no other": {
			State: State{Noted: subs(ours), Existing: subs(ours, sub("2 spare hand"))}, notes: "1 run default", end: "1 run default",
		},
		"its note goes once it has gone":         {State: State{Noted: subs(ours), Existing: subs(unrelated)}},
		"an empty list is no proof of that":      {State: State{Noted: subs(ours)}, end: "1 run default"},
		"one that another object declares stays": {State: State{Noted: subs(ours), Existing: subs(ours), DeclaredByOthers: subs(run)}, notes: "1 run default"},
		"and is that one's once it is routed": {
			State: State{Noted: subs(ours), Existing: subs(ours), DeclaredByOthers: subs(run), Handlers: map[string][]string{}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if test.Handlers == nil {
				test.Handlers = map[string][]string{"Cart": {"run", "spare"}}
			}
			plan := test.Decide()
			if got, want := [3]string{show(plan.Notes), show(plan.End), show(plan.Create)}, [3]string{test.notes, test.end, test.create}; got != want {
				t.Errorf("it notes, ends and creates %q, want %q", got, want)
			}
			says := plan.Problem.Message + strings.Join(plan.Warnings["Cart"], ". ")
			if plan.Problem.Reason != test.reason || !strings.Contains(says, test.says) || (says == "") != (test.says == "") {
				t.Errorf("it says %s %q, want %s %q", plan.Problem.Reason, says, test.reason, test.says)
			}
		})
	}
}
