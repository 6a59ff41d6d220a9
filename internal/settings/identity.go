package settings

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/restate-gitops/restate-operator/internal/cluster/build"
)

// azureFlag is one of the flags that together turn on Azure Workload Identity.
type azureFlag struct {
	value              *string
	name, usage, shape string
	pattern            *regexp.Regexp
}

func (c *Children) azureFlags() []azureFlag {
	return []azureFlag{{
		value: &c.Azure.ResourceGroupID, name: "azure-wi-identity-resource-group-id",
		usage:   "The resource group of the clusters' Azure identities",
		shape:   "/subscriptions/ID/resourceGroups/NAME",
		pattern: regexp.MustCompile(`(?i)^/subscriptions/[^/]+/resourceGroups/[^/]+$`),
	}, {
		value: &c.Azure.Location, name: "azure-wi-location",
		usage:   "The location of those identities",
		shape:   "letters and digits, such as westeurope",
		pattern: regexp.MustCompile(`^[[:alnum:]]+$`),
	}, {
		value: &c.Azure.OIDCIssuer, name: "azure-wi-oidc-issuer",
		usage:   "The OIDC issuer of the AKS cluster",
		shape:   "https://HOST/PATH",
		pattern: regexp.MustCompile(`^https://\S+$`),
	}, {
		value: &c.Azure.StorageContainerID, name: "azure-wi-storage-container-id",
		usage: "The blob container for snapshots",
		shape: "/subscriptions/ID/resourceGroups/NAME/providers/Microsoft.Storage/storageAccounts/NAME" +
			"/blobServices/default/containers/NAME",
		pattern: build.AzureContainerID,
	}, {
		value: &c.Azure.RoleDefinitionID, name: "azure-wi-role-definition-id",
		usage: "The role that each identity gets on its own blobs",
		shape: "/subscriptions/ID/providers/Microsoft.Authorization/roleDefinitions/GUID",
		pattern: regexp.MustCompile(`(?i)^/subscriptions/[^/]+/providers/Microsoft\.Authorization/roleDefinitions/` +
			`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`),
	}}
}

// CheckIdentities returns what is wrong with the flags of the cloud identities.
func (c *Children) CheckIdentities() error {
	var problems []error
	if c.GCPPool != "" && !strings.HasSuffix(c.GCPPool, build.GCPPoolSuffix) {
		problems = append(problems,
			fmt.Errorf("--gcp-workload-identity-pool is %q, and must be PROJECT%s", c.GCPPool, build.GCPPoolSuffix))
	}
	for _, flag := range c.azureFlags() {
		switch value := *flag.value; {
		case !c.Azure.Enabled():
		case value == "":
			problems = append(problems, fmt.Errorf("set --%s too, or none of the --azure-wi flags", flag.name))
		case !flag.pattern.MatchString(value):
			problems = append(problems, fmt.Errorf("--%s is %q, and must be %s", flag.name, value, flag.shape))
		}
	}
	return errors.Join(problems...)
}
