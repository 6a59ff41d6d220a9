package build

import "testing"

func TestAScraperIsANamespaceWithOrWithoutLabels(t *testing.T) {
	for text, isValid := range map[string]bool{
		"": true, "monitoring": true, "monitoring/app.kubernetes.io/name=prometheus,tier=a": true,
		"app=prometheus": false, "monitoring/prometheus": false, "/app=prometheus": false, "a,b": false,
	} {
		var scraper Scraper
		if err := scraper.Set(text); (err == nil) != isValid || isValid && scraper.String() != text {
			t.Errorf("%q: got %+v and the error %v", text, scraper, err)
		}
	}
}
