package recovery

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func claimOf(uid, annotation string) *corev1.PersistentVolumeClaim {
	annotations := map[string]string{meta.ReplaceAnnotation: annotation}
	return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{UID: types.UID(uid), Annotations: annotations}}
}

const (
	ready     = `conditions: [{type: Ready, status: "True"}]`
	stalled   = `conditions: [{type: Stalled, status: "True", reason: ReplacementRefused, message: restate-2 is dead}]`
	replacing = `replacement: {node: restate-1, step: Draining}, conditions: [{type: Ready, status: "False", reason: ReplacingNode, message: It moves}]`
)

func clusterWith(t *testing.T, id, status string) *v1.RestateCluster {
	t.Helper()
	return parse[v1.RestateCluster](t, `{metadata: {name: prod}, status: {nodes: [{name: restate-1, id: `+id+`}], `+status+`}}`)
}

func TestANodeIsAPodOrAnOrdinal(t *testing.T) {
	for text, want := range map[string]string{
		"1": "storage-restate-1", "restate-0": "storage-restate-0", "pod/restate-12": "storage-restate-12",
		"": "", "-1": "", "restate-": "", "N1": "", "other-1": "", "4294967297": "",
	} {
		node, err := ParseNode(text)
		if (err != nil) != (want == "") || (err == nil && node.ClaimName() != want) {
			t.Errorf("%q gives %s and %v", text, node, err)
		}
	}
}

func TestAReplacementThatCannotWorkIsRefused(t *testing.T) {
	const fit = `spec: {cluster: {replication: 2, snapshots: {destination: "s3://a/b"}}}`
	for _, test := range []struct {
		cluster string
		node    Node
		nodes   int32
		want    string
	}{
		{fit, 2, 3, "<nil>"},
		{fit, 3, 3, "has no node restate-3. Its nodes are restate-0 to restate-2"},
		{fit, 1, 2, "needs at least 3 nodes"},
		{`spec: {cluster: {replication: 2}}`, 1, 3, "has no snapshot store"},
		{`spec: {cluster: {snapshots: {destination: "s3://a/b"}}}`, 1, 3, "does not provision"},
		{fit + "\nmetadata: {annotations: {restate.dev/reconcile: disabled}}", 1, 3, "is suspended"},
	} {
		got := fmt.Sprint(CheckReplacement(parse[v1.RestateCluster](t, test.cluster), test.node, test.nodes))
		if !strings.Contains(got, test.want) {
			t.Errorf("got %q, and want %q", got, test.want)
		}
	}
}

func TestTheNewVolumeOfAReplacementIsNotAskedForAgain(t *testing.T) {
	if !IsUnderWay(clusterWith(t, "N2", replacing), 1, claimOf("new", "")) {
		t.Error("a replacement that has deleted the old volume is not under way")
	}
	if IsUnderWay(clusterWith(t, "N2", replacing), 2, claimOf("other", "")) {
		t.Error("another node's replacement counts")
	}
	if IsUnderWay(clusterWith(t, "N2", ready), 1, claimOf("new", "old")) {
		t.Error("a copy of the annotation counts")
	}
}

func TestTheProgressOfAReplacement(t *testing.T) {
	asked, fresh := claimOf("old", "old"), claimOf("new", "")
	for name, test := range map[string]struct {
		before, id, now string
		claim           *corev1.PersistentVolumeClaim
		waited          time.Duration
		outcome         Outcome
		want            string
	}{
		"not noticed yet":       {ready, "N2", ready, asked, 0, Running, "Waiting for the operator"},
		"at a step":             {ready, "N2", replacing, asked, 0, Running, "Draining: It moves"},
		"a status that lags":    {ready, "N2", ready, nil, 0, Running, "Waiting for the operator"},
		"a new id, at a step":   {ready, "N4", replacing, fresh, 0, Running, "Draining"},
		"done":                  {ready, "N4", ready, fresh, 0, Succeeded, "restate-1 is replaced, and is now N4"},
		"taken back":            {ready, "N2", ready, claimOf("old", ""), 0, Failed, "was taken back"},
		"refused":               {ready, "N2", stalled, asked, 0, Failed, "restate-2 is dead. The request stands until you run kubectl restate replace-node prod restate-1 --cancel"},
		"an old stall":          {stalled, "N2", stalled, asked, time.Second, Running, "Waiting for the operator"},
		"an old stall stays":    {stalled, "N2", stalled, asked, noticeTime, Failed, "The request stands"},
		"stalled without claim": {ready, "N2", stalled, fresh, 0, Failed, "The operator goes on"},
		"stalled afterwards":    {stalled, "N4", stalled, fresh, 0, Failed, "restate-1 is replaced."},
	} {
		replacement := NewReplacement(clusterWith(t, "N2", test.before), 1, asked)
		got := replacement.Progress(clusterWith(t, test.id, test.now), test.claim, test.waited)
		if got.Outcome != test.outcome || !strings.Contains(got.Message, test.want) {
			t.Errorf("%s: got %+v, and want %v with %q", name, got, test.outcome, test.want)
		}
	}

	late := NewReplacement(clusterWith(t, "N4", replacing), 1, fresh)
	if got := late.Progress(clusterWith(t, "N4", ready), fresh, 0); got.Outcome != Succeeded {
		t.Errorf("a replacement that was followed only after the node had joined gives %+v", got)
	}
}
