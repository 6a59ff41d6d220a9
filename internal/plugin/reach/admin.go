package reach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

// ErrOutside means that an endpoint leads to no pod of this Kubernetes cluster.
var ErrOutside = errors.New("it is not in this Kubernetes cluster")

// Admin forwards a local port to the admin API that an endpoint names. The tunnel's URL has the endpoint's path.
func (c Cluster) Admin(ctx context.Context, endpoint v1beta1.Endpoint, local int32) (Tunnel, error) {
	name, namespace := urls.ServiceOf(endpoint)
	if name == "" {
		return Tunnel{}, ErrOutside
	}
	address, err := urls.Admin(endpoint, "cluster.local")
	if err != nil {
		return Tunnel{}, err
	}
	if address.Scheme != "http" {
		// Its certificate would not be valid for the loopback address.
		return Tunnel{}, ErrOutside
	}
	pod, port, err := c.behindService(ctx, client.ObjectKey{Namespace: namespace, Name: name}, address)
	if endpoint.URL != "" && apierrors.IsNotFound(err) {
		return Tunnel{}, ErrOutside
	} else if err != nil {
		return Tunnel{}, err
	}
	tunnel, err := c.Forward(ctx, pod, local, port)
	if err == nil {
		tunnel.URL.Path = address.Path
	}
	return tunnel, err
}

// behindService returns a pod and its port that a Service's URL leads to.
func (c Cluster) behindService(
	ctx context.Context, key client.ObjectKey, address *url.URL,
) (*corev1.Pod, int32, error) {
	var service corev1.Service
	if err := c.Client.Get(ctx, key, &service); err != nil {
		return nil, 0, err
	}
	if len(service.Spec.Selector) == 0 {
		return nil, 0, ErrOutside
	}
	pod, err := c.RunningPod(ctx, key.Namespace, service.Spec.Selector)
	if err != nil {
		return nil, 0, err
	}

	number, _ := strconv.ParseInt(urls.Port(address), 10, 32) // The URL was parsed.
	target := intstr.FromInt32(int32(number))
	for _, port := range service.Spec.Ports {
		if port.Port == int32(number) {
			target = port.TargetPort
		}
	}
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if target.Type == intstr.String && port.Name == target.StrVal {
				target = intstr.FromInt32(port.ContainerPort)
			}
		}
	}
	return pod, cmp.Or(target.IntVal, v1.AdminPort), nil
}

// RunningPod returns a pod that has some labels. It prefers a ready one, but in an incident none may be ready.
func (c Cluster) RunningPod(ctx context.Context, namespace string, labels map[string]string) (*corev1.Pod, error) {
	pods, err := c.Pods(ctx, namespace, labels)
	if err != nil {
		return nil, err
	}
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil
	})
	if len(pods) == 0 {
		return nil, fmt.Errorf("no pod of Restate runs in namespace %s. Try kubectl restate status", namespace)
	}
	return &pods[max(slices.IndexFunc(pods, diagnose.IsReady), 0)], nil
}
