package build

import (
	"cmp"
	_ "embed"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube/pods"
)

const (
	locationVolume    = "location"
	locationContainer = "await-location"
	// locationField is where a pod finds the annotation that the operator gives it, once it is scheduled.
	locationField = "metadata.annotations['" + meta.LocationAnnotation + "']"
)

//go:embed await_location.sh
var awaitLocationScript string

// Location returns a region and a zone in Restate's form, in which a dot separates the two.
func Location(region, zone string) string {
	plain := strings.NewReplacer(".", "-")
	return plain.Replace(cmp.Or(region, "region")) + "." + plain.Replace(zone)
}

// ReadsLocation reports whether a pod waits for a location. It may be older or newer than the spec.
func ReadsLocation(pod corev1.PodSpec) bool { return pods.Named(pod, locationContainer).Name != "" }

// location holds Restate back until its pod has a location. A pod cannot read the labels of its Node.
func (b Builder) location() additions {
	if b.Cluster.Spec.Cluster.Zones == nil || b.setsVariableWithPrefix("RESTATE_LOCATION") {
		return additions{}
	}
	file := corev1.DownwardAPIVolumeFile{Path: "value", FieldRef: &corev1.ObjectFieldSelector{FieldPath: locationField}}
	files := &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{file}}
	wait := b.script(locationContainer, awaitLocationScript, "/location/value", dataPath)
	wait.Resources = b.Cluster.Spec.Helpers.Resources
	wait.VolumeMounts = []corev1.VolumeMount{
		{Name: locationVolume, MountPath: "/location", ReadOnly: true},
		{Name: storageVolume, MountPath: dataPath, ReadOnly: true},
	}
	return additions{
		volumes:        []corev1.Volume{{Name: locationVolume, VolumeSource: corev1.VolumeSource{DownwardAPI: files}}},
		env:            []corev1.EnvVar{fromField("RESTATE_LOCATION", locationField)},
		initContainers: []corev1.Container{wait},
	}
}

// spreadConstraints adds one for the zones, unless the spec has its own.
func (b Builder) spreadConstraints() []corev1.TopologySpreadConstraint {
	own := b.Cluster.Spec.Compute.TopologySpreadConstraints
	isByZone := func(c corev1.TopologySpreadConstraint) bool { return c.TopologyKey == corev1.LabelTopologyZone }
	if b.Cluster.Spec.Cluster.Zones == nil || slices.ContainsFunc(own, isByZone) {
		return own
	}
	return append(slices.Clone(own), corev1.TopologySpreadConstraint{
		TopologyKey: corev1.LabelTopologyZone, MaxSkew: 1, LabelSelector: &metav1.LabelSelector{MatchLabels: b.selector()},
		// A volume ties its node to a zone. If two share one, a strict rule would leave one Pending at its next restart.
		WhenUnsatisfiable: corev1.ScheduleAnyway,
	})
}
