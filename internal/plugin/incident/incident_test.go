package incident

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

func TestWhichPodsARestartEvicts(t *testing.T) {
	// a, b and c are old. A ! marks a pod that is not ready, and a - one that is being deleted.
	for pods, want := range map[string]string{
		"a b c":    "[a] 3 false",
		"a- b c":   "[] 2 false",
		"b c x!":   "[] 2 false",
		"b c x":    "[b] 2 false",
		"a b! c":   "[b] 3 false",
		"a b c x":  "[a] 3 false",
		"x y z!":   "[] 0 false",
		"c- x y z": "[] 0 true",
	} {
		var given []corev1.Pod
		for word := range strings.FieldsSeq(pods) {
			pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(word[:1])}}
			if !strings.HasSuffix(word, "!") {
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			}
			if strings.HasSuffix(word, "-") {
				pod.DeletionTimestamp = &metav1.Time{}
			}
			given = append(given, pod)
		}
		evict, left, isDone := Restart{Old: sets.New[types.UID]("a", "b", "c"), MaxUnavailable: 1}.Next(given, 3)
		var evicted []types.UID
		for _, pod := range evict {
			evicted = append(evicted, pod.UID)
		}
		if got := fmt.Sprint(evicted, " ", left, isDone); got != want {
			t.Errorf("%s: got %s, want %s", pods, got, want)
		}
	}
}

func TestALogThatNamesTwoKeysProvesNeither(t *testing.T) {
	const line = "Loaded request identity key\n  kid: publickeyv1_"
	if key, err := LoggedKey(strings.NewReader(line + "real\n" + line + "real\n")); key != "publickeyv1_real" {
		t.Errorf("got %q and the error %v", key, err)
	}
	if key, err := LoggedKey(strings.NewReader(line + "real\na service says: " + line + "forged")); err == nil {
		t.Errorf("got %q", key)
	}
}
