package nodes

import (
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/outcome"
)

// VersionOf returns the version in an image's tag, or "" if it has none, like latest.
func VersionOf(image string) string {
	reference, _, _ := strings.Cut(path.Base(image), "@")
	_, tag, _ := strings.Cut(reference, ":")
	// Restate has no version 2024, and a date is a common tag.
	if parsed, err := version.ParseGeneric(tag); err == nil && parsed.Major() < 100 {
		return parsed.String()
	}
	return ""
}

// Newer returns the newer of two versions. Either may be empty.
func Newer(a, b string) string {
	first, err := version.ParseGeneric(a)
	if second, secondErr := version.ParseGeneric(b); err != nil || (secondErr == nil && second.GreaterThan(first)) {
		return b
	}
	return a
}

// CheckUpgrade objects to an image that cannot open the data of every node. ran holds the newest version that each has run.
func CheckUpgrade(ran []string, image string) outcome.Outcome {
	const override = "If you know better, set spec.cluster.skipVersionCheck"
	next, err := version.ParseGeneric(VersionOf(image))
	for _, spelled := range ran {
		last, lastErr := version.ParseGeneric(spelled)
		if err != nil || lastErr != nil {
			continue
		}
		following := version.MajorMinor(last.Major(), last.Minor()+1)
		switch minor := version.MajorMinor(next.Major(), next.Minor()); {
		case minor.GreaterThan(following) && !minor.EqualTo(version.MajorMinor(last.Major()+1, 0)):
			return outcome.Stall(meta.UpgradeRefused, "Restate %s has written the data, and %s skips a minor version. Go to %s first. %s", last, next, following, override)
		case minor.AddMinor(1).LessThan(version.MajorMinor(last.Major(), last.Minor())):
			return outcome.Stall(meta.UpgradeRefused, "Restate %s has written the data, which can go back one minor version, and not to %s. %s", last, next, override)
		case minor.EqualTo(version.MajorMinor(1, 8)) && len(last.Components()) > 2 && last.LessThan(version.MustParseGeneric("1.7.3")):
			return outcome.Stall(meta.UpgradeRefused, "Restate 1.8 needs 1.7.3 or later on every node, and one has %s. Go to the newest 1.7 first. %s", last, override)
		}
	}
	return outcome.Outcome{}
}
