package inspect

import (
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// describeServices returns a line for what is in force for each service, and one for each thing that is amiss.
func describeServices(d *v1beta1.RestateDeployment) (lines []string) {
	for _, service := range d.Status.Services {
		listed, _ := d.Spec.ListedService(service.Name)
		fromGit := restate.Settings(service.Settings).Only(restate.SettingsIn(listed))
		switch {
		case service.TakenBy != "":
			lines = append(lines, "Warning: "+describeLoss(service))
		case service.Version == "":
			lines = append(lines, "Service "+service.Name+" is not served by this object")
		case len(fromGit) > 0:
			lines = append(lines, fmt.Sprintf("Service %s has {%s}", service.Name, fromGit))
		default:
			lines = append(lines, "Service "+service.Name+" is served by "+service.Version)
		}
		for _, s := range service.Subscriptions {
			lines = append(lines, fmt.Sprintf("%s/%s is subscribed to %s/%s in the group %s, as %s",
				service.Name, s.Handler, s.Cluster, s.Topic, s.Group, s.ID))
		}
		for _, warning := range service.Warnings {
			lines = append(lines, "Warning: "+warning)
		}
	}
	return lines
}

func isTakenByObject(service v1beta1.ServiceStatus) bool {
	return strings.Contains(service.TakenBy, "/")
}

func describeLoss(service v1beta1.ServiceStatus) string {
	taker := "RestateDeployment " + service.TakenBy
	if !isTakenByObject(service) {
		taker = service.TakenBy + ", which belongs to no RestateDeployment"
	}
	return "It has lost the service " + service.Name + ". Restate routes that to " + taker
}

// checkServices reports the services that a RestateDeployment has lost, since it can be ready without them.
func (q *inquiry) checkServices() {
	d, isDeployment := render.Stored(q.object).Typed.(*v1beta1.RestateDeployment)
	if !isDeployment {
		return
	}
	for _, service := range d.Status.Services {
		q.Notes = append(q.Notes, service.Warnings...)
		isInVerdict := strings.Contains(conditions.GetMessage(d, meta.StalledCondition), service.TakenBy)
		switch {
		case service.TakenBy == "", isInVerdict:
		case isTakenByObject(service):
			q.find(string(meta.ServiceTaken), describeLoss(service)+".", "%s.", rollout.AdviceOnClash)
		default:
			q.find(string(meta.ServiceTaken), describeLoss(service)+".", "%s.", rollout.AdviceOnStranger)
		}
	}
}

// describeKeptInRestate returns a line for each Kafka cluster and each limit of a cluster.
func describeKeptInRestate(c *v1.RestateCluster) (lines []string) {
	for _, kafka := range c.Status.KafkaClusters {
		if kafka.UpToDate {
			lines = append(lines, "Kafka cluster "+kafka.Name+" is at "+kafka.Brokers)
		} else {
			lines = append(lines, "Kafka cluster "+kafka.Name+" is not as the spec says")
		}
	}
	for _, limit := range c.Status.Limits {
		if limit.Enforced {
			lines = append(lines, fmt.Sprintf("Limit %s is %d", limit.Pattern, limit.Concurrency))
		} else {
			lines = append(lines, "Limit "+limit.Pattern+" is not enforced")
		}
	}
	return lines
}
