package kubemodel

import (
	"context"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/test/sim/engine"
)

// watchBuffer is more than the events of any one instant.
const watchBuffer = 256

// watcher is one open watch. It gets its events in order, but each after a delay of its own.
type watcher struct {
	query
	*watch.ProxyWatcher
	name   string
	events chan watch.Event
	// lastDelivery is when the newest event arrives.
	lastDelivery time.Time
}

// Watch streams a list and then its changes, as informers ask of a current API server.
func (c *Client) Watch(ctx context.Context, list client.ObjectList, opts ...client.ListOption) (watch.Interface, error) {
	q, events := newQuery(list, opts), make(chan watch.Event, watchBuffer)
	w := &watcher{query: q, name: "watch " + q.String(), events: events, ProxyWatcher: watch.NewProxyWatcher(events)}
	err := c.Link.Call(ctx, engine.Call{Server: Name, Name: w.name}, func() error {
		c.Server.open(w)
		return nil
	})
	if err != nil {
		w.Stop()
		return nil, err
	}
	return w, nil
}

func (s *Server) open(w *watcher) {
	s.watchers = append(s.watchers, w)
	for _, item := range s.list(w.query) {
		w.events <- watch.Event{Type: watch.Added, Object: item}
	}
	bookmark := empty(w.kind)
	bookmark.SetResourceVersion(strconv.Itoa(s.resourceVersion))
	bookmark.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	w.events <- watch.Event{Type: watch.Bookmark, Object: w.item(bookmark)}
}

func (s *Server) notify(kind schema.GroupVersionKind, before, after, object client.Object) {
	s.watchers = slices.DeleteFunc(s.watchers, (*watcher).Stopping)
	for _, w := range s.watchers {
		if w.kind != kind {
			continue
		}
		switch was, is := w.matches(before), w.matches(after); {
		case was && is:
			s.deliver(w, watch.Modified, object)
		case is:
			s.deliver(w, watch.Added, object)
		case was:
			s.deliver(w, watch.Deleted, object)
		}
	}
}

func (s *Server) deliver(w *watcher, eventType watch.EventType, object client.Object) {
	longest := 10 * time.Millisecond
	if s.WatchLag.IsOpen() && s.Engine.Chance(0.5, "lag of "+w.name) {
		longest = time.Until(s.WatchLag.End())
	}
	delay := max(s.Engine.Between(0, longest, w.name), time.Until(w.lastDelivery)+time.Microsecond)
	w.lastDelivery = time.Now().Add(delay)
	s.Engine.After(delay, w.name, func() {
		if !w.Stopping() {
			w.events <- watch.Event{Type: eventType, Object: w.item(object)}
		}
	})
}
