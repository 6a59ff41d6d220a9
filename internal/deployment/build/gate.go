package build

import (
	"crypto/sha256"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/kube/pods"
)

// Digest returns a short hash of some strings.
func Digest(parts ...string) string {
	return fmt.Sprintf("%.5x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

// suffixed ends a name with a digest, and shortens it to fit a limit.
func suffixed(name, digest string, limit int) string {
	return strings.TrimRight(name[:min(len(name), limit-len(digest)-1)], "-.") + "-" + digest
}

// Attempt identifies one attempt to pass a gate. It changes with the gate's Job template and with the retry
// annotation, so that either lets a failed gate run again.
func Attempt(d *v1beta1.RestateDeployment, gate v1beta1.Gate) string {
	template, _ := Canonical(gate.Job) // It was decoded from JSON.
	return Digest(string(template.Raw), d.Annotations[meta.RetryAnnotation])
}

// Approved reports whether a gate's approval names a version, in Git or through the plugin.
func Approved(d *v1beta1.RestateDeployment, gate v1beta1.Gate, version string) bool {
	return gate.Approval.Version == version || d.Annotations[meta.ApprovalPrefix+gate.Name] == version
}

// GateJob returns the Job of a gate for a version, which is reached at url.
func GateJob(
	d *v1beta1.RestateDeployment, record *v1alpha1.RestateVersion, gate v1beta1.Gate, url string,
) (*unstructured.Unstructured, error) {
	name := jobName(record, gate.Name, Attempt(d, gate))
	return versionJob(d, record, name, "gate "+gate.Name, gate.Job, url)
}

// CheckJobName names the Job of a check. Each analysis of a version runs a new one.
func CheckJobName(record *v1alpha1.RestateVersion, check v1beta1.Check) string {
	template, _ := Canonical(check.Job) // It was decoded from JSON.
	var since int64
	if analysis := record.Status.Analysis; analysis != nil {
		since = analysis.Since.Unix()
	}
	return jobName(record, check.Name, Digest(string(template.Raw), fmt.Sprint(since)))
}

// CheckJob returns the Job of a check for a version, which is reached at url.
func CheckJob(
	d *v1beta1.RestateDeployment, record *v1alpha1.RestateVersion, check v1beta1.Check, url string,
) (*unstructured.Unstructured, error) {
	return versionJob(d, record, CheckJobName(record, check), "check "+check.Name, check.Job, url)
}

func jobName(record *v1alpha1.RestateVersion, name, attempt string) string {
	return suffixed(record.Name+"-"+name, Digest(record.Name, name, attempt), validation.DNS1123LabelMaxLength)
}

// IsJobOf reports whether a name is that of a Job of a version's gate or check, at any attempt.
func IsJobOf(job string, record *v1alpha1.RestateVersion, name string) bool {
	sample := jobName(record, name, "")
	return len(job) == len(sample) && strings.HasPrefix(job, sample[:len(sample)-len(Digest())])
}

// versionJob builds a Job from a user's template. source says where the spec has that.
func versionJob(
	d *v1beta1.RestateDeployment, record *v1alpha1.RestateVersion, name, source string,
	raw *runtime.RawExtension, url string,
) (*unstructured.Unstructured, error) {
	template, err := decode(raw.Raw)
	if err != nil {
		return nil, err
	}
	field, _, _ := unstructured.NestedFieldNoCopy(template, "spec", "template", "spec")
	pod, _ := field.(map[string]any)
	if len(containersOf(pod)) == 0 {
		return nil, invalidSpec("The %s needs job.spec.template.spec.containers", source)
	}
	for _, container := range containersOf(pod) {
		env, _ := container["env"].([]any)
		// These come first, so that the container's own variables can refer to them.
		container["env"] = append([]any{
			map[string]any{"name": "RESTATE_VERSION", "value": record.Name},
			map[string]any{"name": "RESTATE_VERSION_URL", "value": pods.Literal(url)},
		}, env...)
	}
	if pod["restartPolicy"] == nil {
		pod["restartPolicy"] = string(corev1.RestartPolicyNever)
	}

	spec := template["spec"].(map[string]any)
	// A TTL could delete the Job before the operator has seen its result. It is deleted with its version instead.
	delete(spec, "ttlSecondsAfterFinished")
	own := unstructured.Unstructured{Object: template}
	job := child(batchv1.SchemeGroupVersion.WithKind("Job"), record, spec)
	job.SetName(name)
	job.SetLabels(inherit.Merge(own.GetLabels(), OwnLabels(d)))
	job.SetAnnotations(inherit.Merge(own.GetAnnotations(), map[string]string{meta.DeploymentAnnotation: d.Name}))
	job.SetOwnerReferences(Owners(d, record))
	return job, nil
}

func containersOf(pod map[string]any) []map[string]any {
	return append(objectsIn(pod["initContainers"]), objectsIn(pod["containers"])...)
}

// objectsIn returns the objects of a list, or a lone object.
func objectsIn(value any) (objects []map[string]any) {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	for _, item := range items {
		if object, isObject := item.(map[string]any); isObject {
			objects = append(objects, object)
		}
	}
	return objects
}
