package admit

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Kubernetes' own validation of pods is in the module k8s.io/kubernetes, which can be required only with a replace
// directive for each of its staging modules. Programs that import api/ would then fail to resolve it. So these are
// the mistakes that people make most, and docs/plugin.md lists them.

// Pod checks one pod spec.
type Pod struct {
	Problems []Problem
	// volumes and names are those that were seen so far.
	volumes, names []string
}

func (p *Pod) refuse(field, format string, args ...any) {
	p.Problems = append(p.Problems, Problem{Field: field, Message: fmt.Sprintf(format, args...)})
}

// Spec checks a whole pod spec. Knative names a container that has no name.
func (p *Pod) Spec(field string, spec corev1.PodSpec, namesAreOptional bool) {
	p.Volumes(field+".volumes", spec.Volumes)
	if len(spec.Containers) == 0 {
		p.refuse(field+".containers", "a pod needs a container")
	}
	for i, container := range spec.Containers {
		if container.Name == "" && namesAreOptional {
			container.Name = fmt.Sprint("user-container-", i)
		}
		p.Container(fmt.Sprintf("%s.containers[%d]", field, i), container)
	}
	for i, container := range spec.InitContainers {
		p.Container(fmt.Sprintf("%s.initContainers[%d]", field, i), container)
	}
}

// HasVolume notes a volume that the operator adds.
func (p *Pod) HasVolume(name string) { p.volumes = append(p.volumes, name) }

// Volumes checks volumes. It must be called before the containers are checked.
func (p *Pod) Volumes(field string, volumes []corev1.Volume) {
	for i, volume := range volumes {
		at := fmt.Sprintf("%s[%d]", field, i)
		p.name(at+".name", volume.Name, &p.volumes)
		if countSet(volume.VolumeSource) > 1 {
			p.refuse(at, "a volume has one source. Remove the others")
		}
	}
}

func (p *Pod) name(field, name string, taken *[]string) {
	switch problems := validation.IsDNS1123Label(name); {
	case name == "":
		p.refuse(field, "Required value")
	case len(problems) > 0:
		p.refuse(field, "%q is no valid name: use at most 63 lower-case letters, digits and dashes", name)
	case slices.Contains(*taken, name):
		p.refuse(field, "the name %s is used twice", name)
	}
	*taken = append(*taken, name)
}

// countSet returns how many fields of a struct of pointers are set.
func countSet[T any](union T) (count int) {
	for _, value := range reflect.ValueOf(union).Fields() {
		if !value.IsZero() {
			count++
		}
	}
	return count
}

// Container checks a container.
func (p *Pod) Container(field string, container corev1.Container) {
	p.name(field+".name", container.Name, &p.names)
	if _, err := reference.ParseNormalizedNamed(container.Image); container.Image == "" {
		p.refuse(field+".image", "a container needs an image. A patch that lists containers replaces the whole list")
	} else if err != nil {
		p.refuse(field+".image", "%q is a malformed image name: %v", container.Image, err)
	}
	policies := []corev1.PullPolicy{"", corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever}
	if !slices.Contains(policies, container.ImagePullPolicy) {
		p.refuse(field+".imagePullPolicy", "must be Always, IfNotPresent or Never")
	}
	p.Env(field+".env", container.Env)
	p.Mounts(field+".volumeMounts", container.VolumeMounts)
	p.Resources(field+".resources", container.Resources)
	p.ports(field+".ports", container.Ports)
	p.probe(field+".livenessProbe", container.LivenessProbe)
	p.probe(field+".readinessProbe", container.ReadinessProbe)
	p.probe(field+".startupProbe", container.StartupProbe)
}

// Env checks a container's variables.
func (p *Pod) Env(field string, variables []corev1.EnvVar) {
	for i, variable := range variables {
		at := fmt.Sprintf("%s[%d]", field, i)
		switch {
		case variable.Name == "" || strings.Contains(variable.Name, "="):
			p.refuse(at+".name", "a variable needs a name, without =")
		case variable.ValueFrom == nil:
		case variable.Value != "":
			p.refuse(at+".valueFrom", "a variable has either value or valueFrom. Remove one")
		case countSet(*variable.ValueFrom) != 1:
			p.refuse(at+".valueFrom", "it needs exactly one source, such as secretKeyRef")
		}
	}
}

// Mounts checks a container's volume mounts.
func (p *Pod) Mounts(field string, mounts []corev1.VolumeMount) {
	var paths []string
	for i, mount := range mounts {
		at := fmt.Sprintf("%s[%d]", field, i)
		if !slices.Contains(p.volumes, mount.Name) {
			p.refuse(at+".name", "the pod has no volume %q. Add it, or correct the name", mount.Name)
		}
		if mount.MountPath == "" || slices.Contains(paths, mount.MountPath) {
			p.refuse(at+".mountPath", "each mount needs a path of its own")
		}
		paths = append(paths, mount.MountPath)
	}
}

// Resources checks a container's requests and limits.
func (p *Pod) Resources(field string, resources corev1.ResourceRequirements) {
	check := func(field string, list corev1.ResourceList) {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			standard := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}
			isOther := strings.Contains(string(name), "/") || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
			if amount := list[name]; amount.Sign() < 0 {
				p.refuse(field+"."+string(name), "it cannot be negative")
			} else if !isOther && !slices.Contains(standard, name) {
				p.refuse(field+"."+string(name), "there is no such resource. Use cpu, memory or ephemeral-storage")
			}
		}
	}
	check(field+".requests", resources.Requests)
	check(field+".limits", resources.Limits)
	for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
		request := resources.Requests[name]
		if limit, isLimited := resources.Limits[name]; isLimited && request.Cmp(limit) > 0 {
			p.refuse(field+".requests."+string(name), "the request of %s is above the limit of %s", &request, &limit)
		}
	}
}

func (p *Pod) ports(field string, ports []corev1.ContainerPort) {
	var names []string
	for i, port := range ports {
		at := fmt.Sprintf("%s[%d]", field, i)
		if problems := validation.IsValidPortNum(int(port.ContainerPort)); len(problems) > 0 {
			p.refuse(at+".containerPort", "%s", problems[0])
		}
		if problems := validation.IsValidPortName(port.Name); port.Name != "" && len(problems) > 0 {
			p.refuse(at+".name", "%s", problems[0])
		} else if port.Name != "" && slices.Contains(names, port.Name) {
			p.refuse(at+".name", "the name %s is used twice", port.Name)
		}
		names = append(names, port.Name)
	}
}

func (p *Pod) probe(field string, probe *corev1.Probe) {
	if probe != nil && countSet(probe.ProbeHandler) != 1 {
		p.refuse(field, "a probe needs exactly one of httpGet, tcpSocket, grpc and exec")
	}
}
