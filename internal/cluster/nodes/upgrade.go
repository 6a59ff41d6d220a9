package nodes

import (
	"fmt"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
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

// SameRelease reports whether a change of image leaves Restate's version as it is. It goes by the tags, since admission
// may have rewritten the registry in the stored image.
func SameRelease(stored, image string) bool { return VersionOf(stored) == VersionOf(image) }

// Newer returns the newer of two versions. Either may be empty.
func Newer(a, b string) string {
	first, firstErr := version.ParseGeneric(a)
	second, secondErr := version.ParseGeneric(b)
	if firstErr != nil || (secondErr == nil && second.GreaterThan(first)) {
		return b
	}
	return a
}

// CheckUpgrade stalls an image that cannot open the data of every node. ran holds the newest version that each has run.
// vqueues is true if the spec turns on the queues that are experimental in Restate 1.7.
func CheckUpgrade(ran []string, image string, vqueues bool) result.Result {
	next, err := version.ParseGeneric(VersionOf(image))
	if err != nil {
		return result.Result{}
	}
	for _, spelled := range ran {
		last, err := version.ParseGeneric(spelled)
		if err != nil {
			continue
		}
		if obstacle := upgradeObstacle(last, next, vqueues); obstacle != "" {
			return result.Stall(meta.UpgradeRefused, "%s. If you know better, set spec.cluster.skipVersionCheck", obstacle)
		}
	}
	return result.Result{}
}

func upgradeObstacle(last, next *version.Version, vqueues bool) string {
	from, to := version.MajorMinor(last.Major(), last.Minor()), version.MajorMinor(next.Major(), next.Minor())
	following, nextMajor := from.AddMinor(1), version.MajorMinor(last.Major()+1, 0)
	// Restate 1.8 moves each partition to vqueues, and that cannot be undone.
	const firstWithVQueues = "1.7.3"
	leavesVQueues := from.EqualTo(version.MajorMinor(1, 8)) && to.EqualTo(version.MajorMinor(1, 7))
	switch {
	case to.GreaterThan(following) && !to.EqualTo(nextMajor):
		return fmt.Sprintf("Restate %s has written the data, and %s skips a minor version. Go to %s first",
			last, next, following)
	case to.AddMinor(1).LessThan(from):
		return fmt.Sprintf("Restate %s has written the data, which can go back one minor version, and not to %s", last, next)
	case to.EqualTo(version.MajorMinor(1, 8)) && restate.Version(last.String()).Lacks(firstWithVQueues):
		return fmt.Sprintf("Restate 1.8 needs 1.7.3 or later on every node, and one has %s. Go to the newest 1.7 first", last)
	case leavesVQueues && (!vqueues || restate.Version(next.String()).Lacks(firstWithVQueues)):
		return fmt.Sprintf("Restate %s has written the data, which can go back only to 1.7.3 or later, "+
			"with experimental-enable-vqueues = true at the top of spec.config", last)
	}
	return ""
}
