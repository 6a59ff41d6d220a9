package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/plugin/incident"
	"github.com/restate-gitops/restate-operator/internal/plugin/recovery"
)

type logsOptions struct {
	*connection
	version, gate, node, container string
	follow, previous               bool
	tail                           int64
	since                          time.Duration
	// mu keeps the lines of several pods whole.
	mu sync.Mutex
}

type podSource func(context.Context) ([]corev1.Pod, error)

func logsCommand(k *connection) *cobra.Command {
	o := &logsOptions{connection: k}
	cmd := &cobra.Command{
		Use:   "logs KIND/NAME",
		Short: "Print or follow the logs of a version's pods, of a gate, or of a cluster's nodes",
		Example: `  kubectl restate logs rsd/greeter -f
  kubectl restate logs rsd/greeter --gate smoke
  kubectl restate logs rsc/prod --node 1 --tail 100`,
	}
	flags := cmd.Flags()
	flags.StringVar(&o.version, "version", "", "The version. Defaults to the one that the spec describes")
	flags.StringVar(&o.gate, "gate", "", "The gate or the check of that version whose Job to show")
	flags.StringVar(&o.node, "node", "", "One node of a cluster, by its pod's name or its ordinal")
	flags.StringVarP(&o.container, "container", "c", "",
		"The container. Defaults to the one named restate, or else the first")
	flags.BoolVarP(&o.follow, "follow", "f", false, "Go on until interrupted, also with pods that start later")
	flags.BoolVarP(&o.previous, "previous", "p", false, "Show the container's run before its last restart")
	flags.Int64Var(&o.tail, "tail", -1, "How many of each pod's last lines to show. -1 is all")
	flags.DurationVar(&o.since, "since", 0, "Show only lines that are newer than this, such as 10m")
	cmd.MarkFlagsMutuallyExclusive("follow", "previous")
	return steerPods(k, cmd, func(cmd *cobra.Command, object *unstructured.Unstructured) error {
		source, err := o.source(cmd.Context(), object)
		if err != nil {
			return err
		}
		return o.show(cmd, source)
	})
}

func (o *logsOptions) source(ctx context.Context, object *unstructured.Unstructured) (podSource, error) {
	switch kind := object.GetKind(); {
	case kind == v1.ClusterKind && o.version+o.gate == "":
		return o.nodes(object.GetName())
	case kind != v1beta1.DeploymentKind || o.node != "":
		return nil, errors.New("give rsd/NAME, which takes --version and --gate, or rsc/NAME, which takes --node")
	}
	d, err := deploymentOf(object)
	if err != nil {
		return nil, err
	}
	records, err := o.versionsOf(ctx, d.Name)
	if err != nil {
		return nil, err
	}
	record, err := incident.FindVersion(records, cmp.Or(o.version, incident.SpecVersion(d.Status), records[0].Name))
	if err != nil {
		return nil, err
	}
	o.version = record.Name
	return func(ctx context.Context) ([]corev1.Pod, error) {
		if o.gate != "" {
			return o.podsOfGate(ctx, record, o.gate)
		}
		return o.podsOfVersion(ctx, record)
	}, nil
}

func (o *logsOptions) nodes(cluster string) (podSource, error) {
	node, err := recovery.ParseNode(cmp.Or(o.node, "0"))
	return func(ctx context.Context) ([]corev1.Pod, error) {
		pods, err := o.reach.Pods(ctx, cluster, v1.SelectorLabels(cluster))
		return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return o.node != "" && pod.Name != node.String() }), err
	}, err
}

func (o *logsOptions) show(cmd *cobra.Command, source podSource) error {
	pods, err := source(cmd.Context())
	switch {
	case err != nil:
		return err
	case o.follow:
		return o.followAll(cmd, source)
	case len(pods) == 0 && o.version != "":
		return fmt.Errorf("%s has no such pod. kubectl restate status shows which versions have some, for --version",
			o.version)
	case len(pods) == 0:
		return errors.New("there is no such node. Give its pod's name or its ordinal, as kubectl get pods shows them")
	}
	var failures []error
	for _, pod := range pods {
		failures = append(failures, o.copyLog(cmd.Context(), cmd.OutOrStdout(), pod))
	}
	return errors.Join(failures...)
}

// followAll follows each run of each pod's container, from when it has started.
func (o *logsOptions) followAll(cmd *cobra.Command, source podSource) error {
	ctx, stop := context.WithCancel(cmd.Context())
	var streams sync.WaitGroup
	defer streams.Wait()
	defer stop()
	followed := sets.New[string]()
	for ticks := time.Tick(pollInterval); ; {
		pods, err := source(ctx)
		if err != nil && ctx.Err() == nil {
			return err
		}
		for _, pod := range pods {
			restarts, hasRun := runOf(pod, o.containerOf(pod))
			if run := fmt.Sprint(pod.UID, restarts); hasRun && !followed.Has(run) {
				followed.Insert(run)
				streams.Go(func() {
					if err := o.copyLog(ctx, cmd.OutOrStdout(), pod); err != nil && ctx.Err() == nil {
						cmd.PrintErrln("warning:", err)
					}
				})
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
	}
}

// runOf reports whether a container has a log yet. A name that the pod lacks counts, so that the user is told.
func runOf(pod corev1.Pod, container string) (restarts int32, hasRun bool) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Name == container {
			return status.RestartCount, status.State.Waiting == nil || status.LastTerminationState.Terminated != nil
		}
	}
	return 0, len(pod.Status.ContainerStatuses) > 0
}

func (o *logsOptions) containerOf(pod corev1.Pod) string {
	// A webhook may have put its own container first.
	at := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == v1.ChildName })
	return cmp.Or(o.container, pod.Annotations["kubectl.kubernetes.io/default-container"],
		pod.Spec.Containers[max(at, 0)].Name)
}

func (o *logsOptions) copyLog(ctx context.Context, out io.Writer, pod corev1.Pod) error {
	options := corev1.PodLogOptions{Container: o.containerOf(pod), Follow: o.follow, Previous: o.previous}
	if o.tail >= 0 {
		options.TailLines = &o.tail
	}
	if o.since > 0 {
		options.SinceSeconds = new(max(int64(o.since/time.Second), 1))
	}
	stream, err := o.reach.Log(ctx, &pod, options)
	if err != nil {
		return fmt.Errorf("%s: %w", pod.Name, err)
	}
	defer stream.Close()
	for reader := bufio.NewReader(stream); ; {
		line, err := reader.ReadString('\n')
		if line != "" {
			o.mu.Lock()
			fmt.Fprintf(out, "[%s] %s\n", pod.Name, strings.TrimSuffix(line, "\n"))
			o.mu.Unlock()
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %w", pod.Name, err)
		}
	}
}
