package main

import (
	"strings"
	"testing"
)

func TestVerdictsOnServicesKafkaAndLimits(t *testing.T) {
	listing := func(fields string) string { return deployment + "  services: [{name: Cart, " + fields + "}]\n" }
	subscribed := func(fields string) string {
		return listing("subscriptions: [{cluster: main, topic: orders, " + fields + "}]")
	}
	renamed := func(text string) string { return "---\n" + strings.Replace(text, "name: greeter", "name: cart", 1) }
	byURL := func(text string) string {
		return strings.Replace(text, "cluster: prod", "url: http://restate.prod.svc:9070", 1)
	}
	kafka := func(fields string) string {
		return cluster + "  kafkaClusters: [{name: main, brokers: ['kafka:9092'], " + fields + "}]\n"
	}
	const selector = "  security: {namespaceSelector: {matchLabels: {restate: prod}}}\n"
	const namespace = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: default}}\n---\n"
	add := subscribed("handler: add")
	for name, test := range map[string]struct {
		before, after, want string
		code                int
	}{
		"a list":              {deployment, listing("public: false"), "claims the service Cart update RestateDeployment default/greeter: gives Cart the settings {public: false} Nothing restarts", 0},
		"a dropped setting":   {listing("public: false"), listing(""), "It becomes public, unless its code declares it private", 0},
		"a dropped entry":     {listing(""), deployment, "gives up its claim to the service Cart", 0},
		"a mistyped duration": {deployment, listing("journalRetention: 7 days"), "journalRetention", 1},

		"two lists":                     {listing(""), listing("") + renamed(listing("")), "RestateDeployment default/cart: would be Stalled: spec.services lists Cart, and so does RestateDeployment default/greeter", 1},
		"two lists, under other names":  {listing(""), listing("") + renamed(byURL(listing(""))), "lists Cart, and so does", 1},
		"two lists in other Restates":   {listing(""), listing("") + renamed(strings.Replace(listing(""), "cluster: prod", "cluster: staging", 1)), "Nothing restarts", 0},
		"a rename":                      {add, renamed(add), "passes the subscription of main/orders to Cart/add to RestateDeployment default/cart", 0},
		"a rename into another group":   {subscribed("handler: add, group: a"), renamed(subscribed("handler: add, group: b")), "from the group a to b", 0},
		"a rename that drops a setting": {listing("public: false"), renamed(listing("")), "It becomes public", 0},
		"a renamed service":             {add, strings.Replace(add, "name: Cart", "name: Basket", 1), "the group restate.Basket.orders. If it has another, records can be skipped", 0},
		"a split":                       {listing(""), deployment + renamed(listing("")), "hands the service Cart over to RestateDeployment default/cart", 0},

		"a subscription":            {listing(""), add, "subscribes main/orders to Cart/add", 0},
		"an unknown Kafka cluster":  {"", cluster + "---\n" + add, "RestateCluster prod has no main in spec.kafkaClusters", 0},
		"another handler":           {add, subscribed("handler: put"), "replaces the subscription of main/orders to Cart/put", 0},
		"another group":             {subscribed("handler: add, group: a"), subscribed("handler: add, group: b"), "data-loss RestateDeployment default/greeter: moves the subscription", 0},
		"a group that was implicit": {add, subscribed("handler: add, group: b"), "If it has another, records can be skipped or repeated", 0},
		"the default group":         {add, subscribed("handler: add, group: restate.Cart.orders"), "If it has another", 0},
		"a shared group":            {add, subscribed("handler: add}, {cluster: main, topic: orders, handler: put"), "a group of its own", 1},
		"an option for the brokers": {add, subscribed("handler: add, options: {bootstrap.servers: 'mine:9092'}"), "any other property on the Kafka cluster", 1},
		"a deletion":                {add, "", "ends the subscription of main/orders to Cart/add", 0},
		"an orphan":                 {strings.Replace(add, "  restate:", "  restate:\n    deletePolicy: orphan", 1), "", "stays in Restate", 0},

		"a Kafka cluster":         {cluster, kafka(""), "adds the Kafka cluster main", 0},
		"a property":              {kafka(""), kafka("properties: {client.rack: a}"), "restarts its consumers and no pod Nothing restarts", 0},
		"a password in Git":       {cluster, kafka("properties: {sasl.password: a}"), "belongs in a Secret", 1},
		"a removed Kafka cluster": {kafka(""), cluster, "removes that once no subscription names it", 0},
		"a limit":                 {cluster, cluster + "  limits: [{pattern: acme/*, concurrency: 5}]\n", "limits acme/* to 5 invocations at once", 0},
		"a removed limit":         {cluster + "  limits: [{pattern: acme, concurrency: 5}]\n", cluster, "removes the limit of acme", 0},
		"ownership":               {cluster, cluster + "  security: {serviceOwnership: Namespace}\n", "each service belongs to the namespace that serves it", 0},
		"a selector":              {cluster, cluster + selector, "only the namespaces that match restate=prod may register", 0},
		"a namespace it excludes": {cluster + namespace + deployment, cluster + selector + namespace + deployment, "Namespace default may not register", 0},
		"a malformed selector":    {cluster, cluster + "  security: {namespaceSelector: {matchExpressions: [{key: a, operator: Has}]}}\n", "namespaceSelector", 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := workspaceWith(t, map[string]string{"before.yaml": test.before, "after.yaml": test.after})
			output := w.run(test.code, "plan before.yaml after.yaml")
			if !strings.Contains(strings.Join(strings.Fields(output), " "), test.want) {
				t.Errorf("%q is missing from:\n%s", test.want, output)
			}
		})
	}
}
