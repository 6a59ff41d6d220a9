package sim

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/sim/engine"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

// configName names the ConfigMap and the Secret that each app's pods need.
const configName = "settings"

// The images whose code is out of the ordinary. Any other runs well.
const (
	throwsImage    = "app:throws"
	missingImage   = "app:" + kubemodel.MissingImage
	rewrittenImage = "app:other-journal"
	extraImage     = "app:extra-service"
	rivalImage     = "app:takes-a-service"
	breakingImage  = "app:other-type"
	leanImage      = "app:one-handler"
	declaringImage = "app:own-timeout"
)

var unusualImages = []string{"app:3", rewrittenImage, extraImage, rivalImage, breakingImage, declaringImage}

// app is one team's RestateDeployment, with its namespace and its config.
type app struct {
	*world
	name, namespace, service string
	manifest                 manifest
	// traffic is open while short calls keep coming.
	traffic engine.Window
	history appHistory
}

func newApp(w *world, name, namespace, service string) *app {
	a := &app{world: w, name: name, namespace: namespace, service: service, history: newAppHistory()}
	a.manifest = manifest("{}").merged(fmt.Sprintf(`
apiVersion: restate.dev/v1beta1
kind: RestateDeployment
metadata: {name: %[1]s, namespace: %[2]s}
spec:
  restate: {register: %[3]s, drainDelaySeconds: 5}
  selector: {matchLabels: {app: %[1]s}}
  template: {metadata: {labels: {app: %[1]s}}}`, name, namespace, endpoints["external"][0])).
		merged(withImage("app:1"), shortDeadline)
	return a
}

// endpoints are the ways to name each Restate.
var endpoints = map[string][]string{
	"external":  {`{url: "http://restate.example:9070"}`, `{url: "http://alias.example:9070"}`},
	clusterName: {`{cluster: restate}`, `{service: {name: restate, namespace: restate}}`},
	cloudName:   {`{cloud: cloud}`},
}

func withImage(image string) string {
	return fmt.Sprintf(`spec: {template: {spec: {containers: [{name: app, image: %q, ports: [{name: h2c, containerPort: 9080}],
  envFrom: [{configMapRef: {name: %[2]s}}, {secretRef: {name: %[2]s}}]}]}}}`, image, configName)
}

func (a *app) codeOf(image string) restatemodel.Code {
	code := restatemodel.Code{
		Services: []string{a.service}, Handlers: []string{"run", "spare"}, Settings: restatemodel.DefaultSettings, Throws: image == throwsImage,
	}
	switch image {
	case rewrittenImage:
		code.Dialect = "rewritten"
	case extraImage:
		code.Services = append(code.Services, a.service+"Extra")
	case rivalImage:
		code.Services = []string{a.apps[0].service, a.apps[1].service}
	case leanImage:
		code.Handlers = code.Handlers[:1]
	case breakingImage:
		code.Type = "VirtualObject"
	case declaringImage:
		code.Settings.InactivityTimeout = "1s"
	}
	return code
}

// commit changes the manifest and applies it, which creates the object again if it is gone. A commit
// that the CRD refuses is dropped.
func (a *app) commit(patches ...string) {
	if kubemodel.Get[corev1.Namespace](a.api, "", a.namespace) == nil {
		a.createNamespace(a.namespace)
		a.setConfig("first")
	}
	next, before := a.manifest.merged(patches...), a.stored()
	if a.apply(next) {
		a.manifest = next
		a.noteCommit(before, a.stored())
	}
}

// annotate is what kubectl and the plugin do. It creates nothing.
func (a *app) annotate(key, value string) {
	if a.stored() != nil {
		a.commit(fmt.Sprintf("metadata: {annotations: {%s: %s}}", key, value))
	}
}

func (a *app) setConfig(value string) {
	named := metav1.ObjectMeta{Namespace: a.namespace, Name: configName}
	config := &corev1.ConfigMap{ObjectMeta: named, Data: map[string]string{"VALUE": value}}
	// Both fail if the object exists, or if its namespace does not.
	_ = a.api.Create(kubemodel.User, &corev1.Secret{ObjectMeta: named})
	if a.api.Create(kubemodel.User, config) != nil {
		_ = kubemodel.Update(a.api, config, func(stored *corev1.ConfigMap) { stored.Data = config.Data })
	}
}

func (a *app) stored() *v1beta1.RestateDeployment {
	return kubemodel.Get[v1beta1.RestateDeployment](a.api, a.namespace, a.name)
}

// active returns the RestateDeployment if the operator is to act on it, or nil.
func (a *app) active() *v1beta1.RestateDeployment {
	if d := a.stored(); d != nil && !meta.Suspended(d) && !a.namespaceIsGoing(a.namespace) {
		return d
	}
	return nil
}

// home returns the Restate that a spec names, or nil.
func (a *app) home(d *v1beta1.RestateDeployment) *restatemodel.Server {
	switch register := d.Spec.Restate.Register; {
	case register.URL != "":
		return a.external
	case register.Cloud != "":
		return a.cloud
	}
	return a.restateNamed(clusterName)
}

func podOf(d *v1beta1.RestateDeployment) corev1.PodSpec {
	var pod corev1.PodSpec
	utilruntime.Must(json.Unmarshal(d.Spec.Template.Spec.Raw, &pod))
	return pod
}

func imageOf(d *v1beta1.RestateDeployment) string { return podOf(d).Containers[0].Image }

func same(a, b any) bool { return equality.Semantic.DeepEqual(a, b) }

// version is one version of an app, as the world sees it. It need not exist.
type version struct {
	app  *app
	name string
}

var versionInURL = regexp.MustCompile(`/([ab]-[a-z0-9]+)[./]`)

func (w *world) versionAt(url string) version {
	return w.versionNamed(versionInURL.FindStringSubmatch(url)[1])
}

func (w *world) versionNamed(name string) version {
	at := slices.IndexFunc(w.apps, func(a *app) bool { return strings.HasPrefix(name, a.name+"-") })
	return version{app: w.apps[at], name: name}
}

func (v version) String() string { return v.name }

func (v version) record() *v1alpha1.RestateVersion {
	return kubemodel.Get[v1alpha1.RestateVersion](v.app.api, v.app.namespace, v.name)
}

// workload returns the ReplicaSet or the Configuration, or nil.
func (v version) workload() client.Object {
	if set := kubemodel.Get[appsv1.ReplicaSet](v.app.api, v.app.namespace, v.name); set != nil {
		return set
	}
	return v.app.api.Lookup(kubemodel.ConfigurationKind, v.app.namespace, v.name)
}

// pod returns the spec of the version's pods, or false if nothing is left of the version.
func (v version) pod() (corev1.PodSpec, bool) {
	switch workload := v.workload().(type) {
	case nil:
	case *appsv1.ReplicaSet:
		return workload.Spec.Template.Spec, true
	default:
		return kubemodel.KnativeTemplate(workload).Spec, true
	}
	record := v.record()
	if record == nil {
		return corev1.PodSpec{}, false
	}
	var workload struct{ Template corev1.PodTemplateSpec }
	utilruntime.Must(json.Unmarshal(record.Spec.Workload.Raw, &workload))
	return workload.Template.Spec, true
}

func (v version) image() string {
	if pod, exists := v.pod(); exists {
		return pod.Containers[0].Image
	}
	return ""
}

// servingPod returns the pod that would answer a call to the version, or false if none would.
func (v version) servingPod() (corev1.PodSpec, bool) {
	api, namespace := v.app.api, v.app.namespace
	if api.Lookup(kubemodel.RouteKind, namespace, v.name) != nil && v.workload() != nil {
		pod, _ := v.pod()
		return pod, api.WhyNotStarting(namespace, pod) == ""
	}
	service := kubemodel.Get[corev1.Service](api, namespace, v.name)
	if service == nil {
		return corev1.PodSpec{}, false
	}
	for _, pod := range kubemodel.List[corev1.Pod](api, namespace) {
		if kubemodel.IsReady(pod) && kubemodel.HasLabels(pod.Labels, service.Spec.Selector) {
			return pod.Spec, true
		}
	}
	return corev1.PodSpec{}, false
}

func (v version) serves() bool {
	_, serves := v.servingPod()
	return serves
}

// hindered reports whether a person keeps the version's pods from running, so that the operator cannot.
func (v version) hindered() bool {
	a := v.app
	pod, exists := v.pod()
	if !exists || slices.Contains(a.faults.refusedImages, pod.Containers[0].Image) {
		return true
	}
	if d := a.stored(); d != nil && d.Spec.DesiredReplicas() == 0 {
		return true
	}
	config := pod.Containers[0].EnvFrom[0].ConfigMapRef.Name
	lacksConfig := kubemodel.Get[corev1.ConfigMap](a.api, a.namespace, config) == nil
	return pod.Containers[0].Image == missingImage ||
		(lacksConfig && (config == configName || a.history.deletedCopies[config]))
}

// recently reports whether the operator may not have seen yet what happened at a time.
func recently(at time.Time) bool { return time.Since(at) < 2*maxWatchLag }
