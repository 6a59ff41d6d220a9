package restate

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

// Public is the name of the one setting that is no duration.
const Public = "public"

// Settings are some of a service's settings, under their names in spec.services.
type Settings map[string]string

// durationsOf returns the fields of all other settings, by name.
func durationsOf(s *v1alpha1.ServiceSettings) map[string]*string {
	return map[string]*string{
		"idempotencyRetention":        &s.IdempotencyRetention,
		"workflowCompletionRetention": &s.WorkflowCompletionRetention,
		"journalRetention":            &s.JournalRetention,
		"inactivityTimeout":           &s.InactivityTimeout,
		"abortTimeout":                &s.AbortTimeout,
	}
}

// SettingsOf returns all the settings that a service has.
func SettingsOf(typed v1alpha1.ServiceSettings) Settings {
	settings := Settings{Public: strconv.FormatBool(typed.Public)}
	for name, duration := range durationsOf(&typed) {
		if *duration != "" {
			settings[name] = *duration
		}
	}
	return settings
}

// SettingsIn returns the settings that an entry of spec.services sets.
func SettingsIn(listed v1beta1.Service) Settings {
	settings := SettingsOf(v1alpha1.ServiceSettings{
		Public:                      listed.Public != nil && *listed.Public,
		IdempotencyRetention:        string(listed.IdempotencyRetention),
		WorkflowCompletionRetention: string(listed.WorkflowCompletionRetention),
		JournalRetention:            string(listed.JournalRetention),
		InactivityTimeout:           string(listed.InactivityTimeout),
		AbortTimeout:                string(listed.AbortTimeout),
	})
	if listed.Public == nil {
		delete(settings, Public)
	}
	return settings
}

// Typed is the reverse of SettingsOf. The result names no service, and is public unless the settings say otherwise.
func (s Settings) Typed() v1alpha1.ServiceSettings {
	typed := v1alpha1.ServiceSettings{Public: !s.ArePrivate()}
	for name, duration := range durationsOf(&typed) {
		*duration = s[name]
	}
	return typed
}

// ArePrivate reports whether the settings keep the ingress from calling the service.
func (s Settings) ArePrivate() bool { return s[Public] == "false" }

// Unlike returns the settings that others lack, or have another value for.
func (s Settings) Unlike(others Settings) Settings {
	return s.filter(func(name string) bool { return !sameValue(s[name], others[name]) })
}

// Only returns the settings that others have too, with whatever value.
func (s Settings) Only(others Settings) Settings {
	return s.filter(func(name string) bool { return others[name] != "" })
}

// Without returns the settings that others lack.
func (s Settings) Without(others Settings) Settings {
	return s.filter(func(name string) bool { return others[name] == "" })
}

// With returns the settings together with others, whose values win.
func (s Settings) With(others Settings) Settings {
	both := maps.Collect(maps.All(s))
	maps.Copy(both, others)
	return both
}

func (s Settings) filter(keep func(name string) bool) Settings {
	kept := Settings{}
	for name, value := range s {
		if keep(name) {
			kept[name] = value
		}
	}
	return kept
}

// String lists the settings as they are written in YAML.
func (s Settings) String() string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		all = append(all, name+": "+s[name])
	}
	return strings.Join(all, ", ")
}

// sameValue compares durations by their length, since Restate answers 36h with "1d 12h".
func sameValue(a, b string) bool {
	if a == b {
		return true
	}
	first, firstErr := model.ParseDuration(strings.ReplaceAll(a, " ", ""))
	second, secondErr := model.ParseDuration(strings.ReplaceAll(b, " ", ""))
	return firstErr == nil && secondErr == nil && first == second
}
