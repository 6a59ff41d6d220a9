package pods

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Security is what a spec asks of the security contexts that the operator writes.
type Security struct {
	// Restricted meets the Pod Security level of that name.
	Restricted bool
	// PlatformUserIDs leaves the ids to admission. OpenShift refuses any that are outside a namespace's range.
	PlatformUserIDs bool
}

// Pod runs a pod as an unprivileged user.
func (s Security) Pod() *corev1.PodSecurityContext {
	context := &corev1.PodSecurityContext{
		FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
		SeccompProfile:      &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	if !s.PlatformUserIDs {
		context.RunAsUser, context.RunAsGroup, context.FSGroup = new(int64(1000)), new(int64(3000)), new(int64(2000))
	}
	if s.Restricted {
		context.RunAsNonRoot = new(true)
	}
	return context
}

// Container keeps a container from gaining privileges.
func (s Security) Container() *corev1.SecurityContext {
	context := &corev1.SecurityContext{AllowPrivilegeEscalation: new(false)}
	if s.Restricted {
		context.Capabilities = &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}
	}
	return context
}

// ReadOnlyContainer also keeps it from writing to its root filesystem.
func (s Security) ReadOnlyContainer() *corev1.SecurityContext {
	context := s.Container()
	context.ReadOnlyRootFilesystem = new(true)
	return context
}

// KeepHardening copies the restrictions that a running pod spec has, and that ours leaves unset. It leaves the user
// and group ids alone, because a spec can ask for their removal.
func KeepHardening(ours *corev1.PodSpec, running corev1.PodSpec) {
	if own, theirs := ours.SecurityContext, running.SecurityContext; own != nil && theirs != nil {
		own.RunAsNonRoot = cmp.Or(own.RunAsNonRoot, theirs.RunAsNonRoot)
	}
	for _, container := range slices.Concat(ours.InitContainers, ours.Containers) {
		own, theirs := container.SecurityContext, Named(running, container.Name).SecurityContext
		if own == nil || theirs == nil {
			continue
		}
		own.RunAsNonRoot = cmp.Or(own.RunAsNonRoot, theirs.RunAsNonRoot)
		own.Capabilities = cmp.Or(own.Capabilities, theirs.Capabilities)
		own.ReadOnlyRootFilesystem = cmp.Or(own.ReadOnlyRootFilesystem, theirs.ReadOnlyRootFilesystem)
		own.SeccompProfile = cmp.Or(own.SeccompProfile, theirs.SeccompProfile)
	}
}
