//go:build linux

package bed

import (
	"context"
	"errors"
	"fmt"
	"log"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (b *Bed) startNode(ctx context.Context) (err error) {
	if b.cache, err = cache.New(b.Config, cache.Options{Scheme: b.Client.Scheme()}); err != nil {
		return err
	}
	if !b.hollow {
		if err := b.startEnforcing(ctx); err != nil {
			return fmt.Errorf("enforcing NetworkPolicies, which needs a kernel with nftables for bridges: %w", err)
		}
	}
	isDefault := map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
	err = errors.Join(
		b.Client.Create(ctx, &storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{Name: DefaultStorageClass, Annotations: isDefault}, Provisioner: "bed", AllowVolumeExpansion: new(true),
		}),
		b.Client.Create(ctx, &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: FixedStorageClass}, Provisioner: "bed"}),
		runForEach(ctx, b, &corev1.Pod{}, b.runPod, stopIfDeleted),
		runForEach(ctx, b, &corev1.Service{}, b.serve, restartIfChanged),
		runForEach(ctx, b, &corev1.PersistentVolumeClaim{}, b.bind, restartIfResized),
		b.startDNS(ctx),
		b.serveNodeAPI(ctx),
	)
	if err != nil {
		return err
	}
	go func() { report(b.cache.Start(ctx)) }()
	b.cache.WaitForCacheSync(ctx)
	return nil
}

// change is what an update means for the task that runs for an object.
type change int

const (
	carryOn change = iota
	stop
	restart
)

func stopIfDeleted(_, pod *corev1.Pod) change {
	if pod.DeletionTimestamp != nil {
		return stop
	}
	return carryOn
}

func restartIfChanged(before, after *corev1.Service) change {
	if reflect.DeepEqual(before.Spec, after.Spec) {
		return carryOn
	}
	return restart
}

// runForEach runs a task per object, whose context ends when the object goes.
func runForEach[T client.Object](ctx context.Context, b *Bed, kind T, task func(context.Context, T), judge func(before, after T) change) error {
	informer, err := b.cache.GetInformer(ctx, kind)
	if err != nil {
		return err
	}
	// The handlers of one informer never run at the same time.
	running := map[types.UID]context.CancelFunc{}
	begin := func(item any) {
		object := item.(T)
		var taskContext context.Context
		taskContext, running[object.GetUID()] = context.WithCancel(ctx)
		go task(taskContext, object.DeepCopyObject().(T))
	}
	end := func(item any) {
		if tombstone, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		if cancel := running[item.(T).GetUID()]; cancel != nil {
			cancel()
			delete(running, item.(T).GetUID())
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: begin, DeleteFunc: end,
		UpdateFunc: func(before, after any) {
			verdict := judge(before.(T), after.(T))
			if before.(T).GetUID() != after.(T).GetUID() {
				verdict = restart
			}
			if verdict != carryOn {
				end(before)
			}
			if verdict == restart {
				begin(after)
			}
		},
	})
	return err
}

// persist repeats a write through an outage of the API server. An object that is gone or replaced needs none.
func persist(ctx context.Context, write func() error) {
	err := Await(ctx, time.Minute, func() error {
		if err := write(); !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) && !apierrors.IsInvalid(err) {
			return err
		}
		return nil
	})
	if ctx.Err() == nil {
		report(err)
	}
}

// warn records a warning about an object of the core group.
func (b *Bed) warn(ctx context.Context, kind string, object client.Object, reason, message string) {
	namespace, name := object.GetNamespace(), object.GetName()
	// A namespace that is being deleted takes no event.
	_ = b.Client.Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, GenerateName: name + "."},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: kind, Namespace: namespace, Name: name, UID: object.GetUID()},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: message, LastTimestamp: metav1.Now(),
	})
}

func report(err error) {
	if err != nil {
		log.Println("bed:", err)
	}
}
