package build

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Scraper selects the pods that may read the metrics of every cluster's nodes. The zero value selects none.
type Scraper struct {
	Namespace string
	// Labels are empty for all pods of the namespace.
	Labels labels.Set
}

// String implements pflag.Value.
func (s *Scraper) String() string { return strings.TrimSuffix(s.Namespace+"/"+s.Labels.String(), "/") }

// Type implements pflag.Value.
func (*Scraper) Type() string { return "NAMESPACE[/KEY=VALUE,...]" }

// Set implements pflag.Value.
func (s *Scraper) Set(text string) error {
	namespace, selector, _ := strings.Cut(text, "/")
	set, err := labels.ConvertSelectorToLabelsMap(selector)
	if text != "" && (err != nil || len(validation.IsDNS1123Label(namespace)) > 0) {
		return fmt.Errorf("%q is neither a namespace nor one with labels, such as monitoring/app=prometheus", text)
	}
	*s = Scraper{Namespace: namespace, Labels: set}
	return nil
}

func (s *Scraper) peers() []peer {
	if s.Namespace == "" {
		return nil
	}
	return []peer{podsIn(s.Namespace, s.Labels)}
}
