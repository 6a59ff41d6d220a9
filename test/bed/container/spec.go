// Package container is what the bed's node tells its sandbox program.
package container

// NetworkFD is the file descriptor of the pod's network namespace.
const NetworkFD = 3

// Spec describes one container. It is the sandbox's one argument, as JSON.
type Spec struct {
	// Root is an empty folder on which to build the container's file system.
	Root     string
	Hostname string
	Mounts   []Mount
	Command  []string
}

// Mount shows a file or folder of the machine inside the container.
type Mount struct {
	Source, Target string
	ReadOnly       bool
}
