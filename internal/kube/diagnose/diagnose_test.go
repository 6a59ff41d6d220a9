package diagnose

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// The bed has the common causes. These are the ones that it cannot show, and what must not count as trouble.

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// evidenceOf reads the evidence about a StatefulSet of one pod. Its pod is a minute old.
func evidenceOf(t *testing.T, text string) Evidence {
	t.Helper()
	var evidence Evidence
	if err := yaml.UnmarshalStrict([]byte(text), &evidence); err != nil {
		t.Fatal(err)
	}
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "prod", Name: "restate", UID: "set"}}
	evidence.Workload = Workload{Object: set, Wanted: 1}
	for i := range evidence.Pods {
		pod := &evidence.Pods[i]
		pod.Namespace, pod.Name, pod.UID, pod.CreationTimestamp.Time = "prod", "restate-0", "pod", now.Add(-time.Minute)
	}
	return evidence
}

const (
	claimed       = `spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}`
	creating      = `pods: [{spec: {nodeName: a}, status: {phase: Pending, containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]}}]`
	restarts      = `spec: {restartPolicy: Always, containers: [{name: app}]}`
	crashedBefore = `lastState: {terminated: {exitCode: 1, startedAt: "2030-01-01T11:58:00Z", finishedAt: "2030-01-01T11:58:02Z"}}`
)

func unschedulable(message string) string {
	return `status: {conditions: [{type: PodScheduled, status: "False", message: "` + message + `"}]}`
}

func container(status string) string {
	return `pods: [{` + restarts + `, status: {phase: Running, containerStatuses: [{name: app, ` + status + `}]}}]`
}

func event(about, reason, minute string) string {
	return `{involvedObject: {uid: ` + about + `}, reason: ` + reason + `, message: the details, lastTimestamp: "2030-01-01T11:` + minute + `:00Z"}`
}

func TestFirst(t *testing.T) {
	for name, test := range map[string]struct {
		evidence string
		cause    Cause
		says     string
	}{
		"there is no default StorageClass": {
			`{pods: [{` + claimed + `, ` + unschedulable("pod has unbound immediate PersistentVolumeClaims") + `}], claims: [{metadata: {name: data}}]}`,
			ClaimUnbound, "Kubernetes has no default one",
		},
		"a claim that waits for its pod's node is not the cause": {
			`{pods: [{` + claimed + `, ` + unschedulable("3 Insufficient cpu. preemption: none") + `}], claims: [{metadata: {name: data}}]}`,
			Unschedulable, "3 Insufficient cpu. Add a node",
		},
		"a driver is missing":      {`{` + creating + `, events: [` + event("pod", "FailedMount", "59") + `]}`, VolumeNotMounted, "the details"},
		"but not any more":         {`{` + creating + `, events: [` + event("pod", "FailedMount", "58") + `, ` + event("pod", "Pulling", "59") + `]}`, "", ""},
		"the network has no room":  {`{` + creating + `, events: [` + event("pod", "FailedCreatePodSandBox", "59") + `]}`, SandboxNotCreated, "on node a"},
		"events may not be listed": {`{` + creating + `, forbidden: events}`, Unknown, "let the operator list events in namespace prod"},

		"a quota refuses the pod": {`{events: [` + event("set", "FailedCreate", "59") + `]}`, Refused, "StatefulSet prod/restate cannot be created: the details"},
		"that was an earlier one": {`{events: [` + event("set", "FailedCreate", "10") + `, ` + event("set", "SuccessfulCreate", "11") + `]}`, "", ""},

		"one crash is no loop": {container(`state: {terminated: {exitCode: 1}}`), "", ""},
		"a container that has just restarted again is still in its loop": {
			container(`restartCount: 3, ready: true, state: {running: {startedAt: "2030-01-01T11:59:58Z"}}, ` + crashedBefore), Crashing, "exit code 1",
		},
		"until it has run for a while": {container(`restartCount: 3, ready: true, state: {running: {startedAt: "2030-01-01T11:59:30Z"}}, ` + crashedBefore), "", ""},
		"a loop of longer runs counts too": {
			container(`restartCount: 3, ready: true, state: {running: {startedAt: "2030-01-01T11:59:35Z"}},
			  lastState: {terminated: {exitCode: 1, startedAt: "2030-01-01T11:58:00Z", finishedAt: "2030-01-01T11:58:30Z"}}`), Crashing, "exit code 1",
		},
		"a probe fails":              {container(`state: {running: {startedAt: "2030-01-01T11:59:00Z"}}`), NotReady, "logs restate-0 -c app"},
		"a probe gets time at first": {container(`state: {running: {startedAt: "2030-01-01T11:59:50Z"}}`), "", ""},

		"a sidecar keeps a Job's pod alive": {
			`pods: [{spec: {restartPolicy: Never}, status: {containerStatuses: [
			  {name: test, state: {terminated: {finishedAt: "2030-01-01T11:59:00Z"}}}, {name: mesh, state: {running: {}}}]}}]`,
			SidecarKeepsRunning, "mesh keeps running",
		},
	} {
		t.Run(name, func(t *testing.T) {
			trouble := evidenceOf(t, strings.ReplaceAll(test.evidence, "\t", " ")).First(now)
			if message := trouble.Describe(""); trouble.Cause != test.cause || !strings.Contains(message, test.says) {
				t.Errorf("got %q: %s", trouble.Cause, message)
			}
		})
	}
}

func TestAMessageStaysTheSameThroughRetries(t *testing.T) {
	for name, states := range map[string][]string{
		"a pull": {
			`state: {waiting: {reason: ErrImagePull, message: not found}}`,
			`state: {waiting: {reason: ImagePullBackOff, message: Back-off pulling image}}`,
		},
		"a crash": {
			`restartCount: 2, state: {waiting: {reason: CrashLoopBackOff, message: back-off 20s}}, ` + crashedBefore,
			`restartCount: 3, state: {running: {startedAt: "2030-01-01T11:59:59Z"}}, ` + crashedBefore,
			`restartCount: 3, state: {terminated: {exitCode: 1}}, ` + crashedBefore,
		},
	} {
		first := evidenceOf(t, container(states[0])).First(now).Describe("")
		for _, state := range states[1:] {
			if later := evidenceOf(t, container(state)).First(now).Describe(first); later != first {
				t.Errorf("%s reads %q, and then %q", name, first, later)
			}
		}
	}
}

func TestAMessageFollowsAnotherCauseButNoOtherAttempt(t *testing.T) {
	refused := func(detail string) Trouble {
		return Trouble{Cause: Refused, Pod: "A pod", Symptom: "cannot be created", Detail: detail, Advice: "Change it"}
	}
	stored := refused(`pods "a-x7k2p" is forbidden: exceeded quota: team, used: memory=900Mi`).Describe("")
	if again := refused(`pods "a-bq9zt" is forbidden: exceeded quota: team, used: memory=1Gi`).Describe(stored); again != stored {
		t.Errorf("another attempt reads %q", again)
	}
	if other := refused(`pods "a-x7k2p" is forbidden: violates PodSecurity`).Describe(stored); !strings.Contains(other, "PodSecurity") {
		t.Errorf("another cause reads %q", other)
	}
}

func TestTwoMissingVolumesDoNotTakeTurns(t *testing.T) {
	failed := func(volume, minute string) string {
		return strings.Replace(event("pod", "FailedMount", minute), "the details", volume, 1)
	}
	for events, want := range map[string]string{
		failed("a", "58") + "," + failed("b", "59"): "a",
		failed("a", "59") + "," + failed("b", "58"): "a",
		failed("a", "50") + "," + failed("b", "59"): "b",
	} {
		if got := evidenceOf(t, `{`+creating+`, events: [`+events+`]}`).First(now).Detail; got != want {
			t.Errorf("%s names %q, want %q", events, got, want)
		}
	}
}

func TestAPodThatStaysPendingIsNamed(t *testing.T) {
	evidence := evidenceOf(t, creating)
	if trouble := evidence.First(now); trouble.Found() {
		t.Errorf("after a minute: %s", trouble.Describe(""))
	}
	if trouble := evidence.First(now.Add(pendingTimeout)); trouble.Pod != "Pod prod/restate-0" {
		t.Errorf("later: %s", trouble.Describe(""))
	}
}

func TestAPodThatOutlastsItsGracePeriodIsNamed(t *testing.T) {
	evidence := evidenceOf(t, `pods: [{metadata: {deletionTimestamp: "2030-01-01T12:00:00Z"}, spec: {nodeName: a}}]`)
	if trouble := evidence.Of(evidence.Pods[0], now); trouble.Found() {
		t.Errorf("at once: %s", trouble.Describe(""))
	}
	if trouble := evidence.Of(evidence.Pods[0], now.Add(time.Minute)); !strings.Contains(trouble.Advice, "its node a") {
		t.Errorf("later: %s", trouble.Describe(""))
	}
}
