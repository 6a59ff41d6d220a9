package remote

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	corev1 "k8s.io/api/core/v1"
)

// Request is what a server gets.
type Request struct {
	Key string `json:"key"`
	// GVK is encoded with capitalised keys: Group, Version and Kind.
	GVK      schema.GroupVersionKind `json:"gvk"`
	Object   map[string]any          `json:"object"`
	Args     map[string]any          `json:"args,omitempty"`
	Prepared struct {
		// Children are by lowercase kind, and then by name.
		Children map[string]map[string]map[string]any `json:"children,omitempty"`
	} `json:"prepared"`
	// Finalizing is true if the target's deletion waits for an ok.
	Finalizing bool `json:"finalizing,omitempty"`
}

// Request builds the request for a target.
func (s *Server) Request(
	scope Scope, target *unstructured.Unstructured, children []*unstructured.Unstructured,
) (Request, error) {
	request := Request{
		Key:    KeyOf(client.ObjectKeyFromObject(target)),
		GVK:    target.GroupVersionKind(),
		Object: without(target, s.Payload.Object.Exclude),
	}
	all := map[string]map[string]map[string]any{}
	for _, child := range children {
		kind := strings.ToLower(child.GetKind())
		excluded, sent := s.Payload.exclusionsOf(kind)
		if !sent {
			continue
		}
		if all[kind] == nil {
			all[kind] = map[string]map[string]any{}
		}
		content := without(child, excluded)
		if kind == "secret" && s.Payload.Children.RedactSecrets {
			redact(content)
		}
		all[kind][child.GetName()] = content
	}
	var err error
	request.Prepared.Children = all
	request.Args, err = s.Args.render(scope)
	return request, err
}

// exclusionsOf returns the paths to leave out of the children of a kind, and whether that kind is sent at all.
func (p Payload) exclusionsOf(kind string) (paths []string, sent bool) {
	own, listed := p.Children.Resources[kind]
	paths = own.Exclude
	if paths == nil {
		paths = p.Children.Exclude
	}
	enabled := p.Children.Enabled == nil || *p.Children.Enabled
	selected := listed || len(p.Children.Resources) == 0
	return paths, enabled && selected
}

func without(object *unstructured.Unstructured, paths []string) map[string]any {
	content := object.DeepCopy().Object
	for _, path := range paths {
		unstructured.RemoveNestedField(content, steps(path)...)
	}
	return content
}

// redact keeps a Secret's keys, and empties their values.
func redact(secret map[string]any) {
	data, _ := secret["data"].(map[string]any)
	for key := range data {
		data[key] = ""
	}
	unstructured.RemoveNestedField(secret, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
}

// Reply is what a server answers. The case of its keys does not matter.
type Reply struct {
	Result       string
	RequeueAfter string
	Error        string
	Status       Fields
	Resources    []Fields
}

// Requeue is the result by which a server asks for another call.
const Requeue = "requeue"

// Fields is a JSON object whose integers stay integers.
type Fields map[string]any

// UnmarshalJSON reads an object.
func (f *Fields) UnmarshalJSON(data []byte) error {
	return utiljson.Unmarshal(data, (*map[string]any)(f))
}

// ParseReply decodes a reply. Its errors do not quote the body, which can hold a Secret.
func ParseReply(body []byte) (Reply, error) {
	var reply Reply
	err := json.Unmarshal(body, &reply)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := cmp.Or(mismatch.Field, "whole, status or resource")
		return reply, fmt.Errorf("the reply has a JSON %s as its %s", mismatch.Value, field)
	}
	if err != nil {
		return reply, errors.New("the reply is empty, or not JSON")
	}
	return reply, nil
}

// Verdict returns when the server wants to be called again, or why the cycle has failed.
func (r Reply) Verdict() (requeueAfter time.Duration, failure error) {
	switch r.Result {
	case "", "ok":
		return 0, nil
	case "error":
		return 0, errors.New(cmp.Or(r.Error, "the server reports an error, and does not say which"))
	case Requeue:
		after, err := time.ParseDuration(r.RequeueAfter)
		if err != nil {
			return 0, fmt.Errorf("the reply asks for a requeue, and its requeueAfter %.40q is no duration",
				r.RequeueAfter)
		}
		return max(after, 0), nil
	}
	return 0, fmt.Errorf("the reply's result is %.40q, and must be ok, requeue or error", r.Result)
}

// RequeueAfter returns the delay that reconcile.requeue asks for, or 0.
func (s *Spec) RequeueAfter(scope Scope) (time.Duration, error) {
	holds, err := s.Reconcile.Requeue.Holds(scope)
	if !holds {
		return 0, err
	}
	after, err := scope.Render(s.Reconcile.Requeue.After)
	if err != nil || after == "" {
		return 0, err
	}
	return parseDuration(after)
}

// StatusPatch returns a merge patch with emit.status.fields and the server's status, which wins where both set a
// key. A field that cannot be evaluated is left out, and reported in the error.
func (s *Spec) StatusPatch(scope Scope, succeeded bool, serverStatus Fields) (map[string]any, error) {
	patch := map[string]any{}
	var failures error
	for _, field := range s.Emit.Status.Fields {
		if !succeeded && !field.IsSet() {
			continue
		}
		value, err := field.evaluate(scope)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("the status field %s: %w", field.Path, err))
		} else if value != nil {
			put(patch, field.Path, value)
		}
	}
	maps.Copy(patch, serverStatus)
	return patch, failures
}

// evaluate returns the field's value, or nil if the field is to be left as it is.
func (f StatusField) evaluate(scope Scope) (any, error) {
	holds, err := f.Holds(scope)
	if !holds {
		return choose[any](f.ClearOnFalse, "", nil), err
	}
	rendered, err := scope.Render(f.Value)
	canBeEmpty := slices.Contains([]string{"", "string", "auto"}, f.Type)
	if err != nil || (rendered == "" && !canBeEmpty) {
		return nil, err
	}
	return convert(rendered, f.Type)
}

// Notice is an event to record.
type Notice struct{ Type, Reason, Message string }

// Notices returns those of emit.events that fire. One whose template fails is skipped.
func (s *Spec) Notices(scope Scope, succeeded bool) (notices []Notice) {
	for _, name := range slices.Sorted(maps.Keys(s.Emit.Events)) {
		event := s.Emit.Events[name]
		holds, _ := event.Holds(scope)
		reason, reasonErr := scope.Render(event.Reason)
		message, messageErr := scope.Render(event.Message)
		isRendered := reasonErr == nil && messageErr == nil && reason != ""
		if holds && isRendered && event.Includes(choose(succeeded, "success", "failure")) {
			notices = append(notices, Notice{Type: event.Type, Reason: reason, Message: message})
		}
	}
	return notices
}
