package rollout

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/kube"
)

// Assemble pairs a deployment's records with its workloads, and returns the versions newest first. Either
// half is enough for a version.
func Assemble(seen Observed, records []*v1alpha1.RestateVersion, workloads []kube.Object) ([]Version, error) {
	var versions []Version
	for _, record := range records {
		versions = append(versions, Version{Stored: record, Record: record})
	}
	for _, workload := range workloads {
		if !IsLiveVersionOf(seen.Deployment, workload) {
			continue
		}
		at := slices.IndexFunc(versions, func(v Version) bool { return v.Name() == workload.GetName() })
		if at < 0 {
			record, err := recordFromWorkload(seen, workload)
			if err != nil {
				return nil, err
			}
			versions = append(versions, Version{Record: record, Workload: workload})
		} else if versions[at].Record.Spec.Mode == driverOf(workload).mode() {
			versions[at].Workload = workload
		}
	}

	for i, v := range versions {
		versions[i] = withRestoredStatus(seen, v)
	}
	slices.SortFunc(versions, func(a, b Version) int {
		return cmp.Or(b.Record.Spec.CreatedAt.Compare(a.Record.Spec.CreatedAt.Time), cmp.Compare(a.Name(), b.Name()))
	})
	return versions, nil
}

// WithCopies gives each version its own among a deployment's copies of ConfigMaps and Secrets.
func WithCopies(versions []Version, copies []kube.Object) []Version {
	versions = slices.Clone(versions)
	for _, config := range copies {
		if at := ownerOfCopy(versions, config); at >= 0 {
			versions[at].Copies = append(slices.Clone(versions[at].Copies), config)
		}
	}
	return versions
}

// ownerOfCopy goes by the name if a restore has dropped the owners. One Knative tag can begin with another,
// so the longest match counts.
func ownerOfCopy(versions []Version, config kube.Object) int {
	controller, best := metav1.GetControllerOfNoCopy(config), -1
	for i, v := range versions {
		matches := strings.HasPrefix(config.GetName(), v.Name()+"-")
		if controller != nil {
			matches = controller.Name == v.Name()
		}
		if matches && (best < 0 || len(v.Name()) > len(versions[best].Name())) {
			best = i
		}
	}
	return best
}
