package main

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

// test/delivery holds the reading of Flux's features to the real controller, and test/gitops has the real helm.

// files maps paths to contents. In a commit, an empty content deletes the file.
type files = map[string]string

// story is a repository, a commit, and all that plan says of it. Runs of spaces, and versions' hashes, are left out.
type story struct {
	repository, commit files
	args, want         string
}

var (
	spaces = regexp.MustCompile(`[ \t]+`)
	hash   = regexp.MustCompile(`-[4-9bcdf]{6,10}\b`)
)

func tell(t *testing.T, stories map[string]story) {
	t.Helper()
	for name, s := range stories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := workspaceWith(t, s.repository)
			w.commit()
			w.exec(0, "git", "remote", "add", "origin", "git@git.example.com:team/platform.git")
			for path, content := range s.commit {
				if w.write(files{path: content}); content == "" {
					w.exec(0, "git", "rm", "--quiet", "--force", path)
				}
			}
			normal := func(text string) string {
				text = hash.ReplaceAllString(spaces.ReplaceAllString(text, " "), "-HASH")
				return strings.TrimSpace(strings.NewReplacer("\n ", "\n", "\n\n", "\n").Replace(text))
			}
			args := "plan main " + s.args
			if s.args == "" || s.args[0] == '-' {
				args += " ."
			}
			if got := normal(w.run(0, args)); got != normal(s.want) {
				t.Errorf("it prints:\n%s\nand not:\n%s", got, normal(s.want))
			}
		})
	}
}

func join(all ...files) files {
	joined := files{}
	for _, some := range all {
		maps.Copy(joined, some)
	}
	return joined
}

func with(text string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }

func flux(name, path, more string) string {
	return fmt.Sprintf(`---
{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %s, namespace: flux-system},
 spec: {path: %s, prune: true, sourceRef: {kind: GitRepository, name: flux-system}, %s}}
`, name, path, more)
}

func argo(name, source, more string) string {
	return fmt.Sprintf(`---
{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: %s, finalizers: [resources-finalizer.argocd.argoproj.io]},
 spec: {source: {repoURL: "https://git.example.com/team/platform", %s}, %s}}
`, name, source, more)
}

const (
	nothing    = "Nothing changes, and nothing restarts."
	harmless   = "Nothing restarts, and no data is lost."
	unexamined = "What is marked unknown was not examined, and may do anything."
	newVersion = "new-version RestateDeployment default/greeter: new version greeter-HASH, the old one drains\n"
	stops      = "outage RestateCluster prod: its nodes stop, and no invocation runs\n"
	namespace  = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: prod\n"
)

var (
	deployment2 = with(deployment, "greeter:1", "greeter:2")
	// fleet is laid out as Flux's guide suggests. Only production is bootstrapped in it.
	fleet = files{
		"clusters/production/flux-system/kustomization.yaml": "resources: [gotk-sync.yaml]",
		"clusters/production/flux-system/gotk-sync.yaml":     flux("flux-system", "./clusters/production", ""),
		"clusters/production/apps.yaml":                      flux("apps", "./apps/production", ""),
		"clusters/staging/apps.yaml":                         flux("apps", "./apps/staging", "targetNamespace: trial"),
		"apps/base/kustomization.yaml":                       "resources: [greeter.yaml]",
		"apps/base/greeter.yaml":                             deployment,
		"apps/production/kustomization.yaml":                 "resources: [../base, cluster.yaml]",
		"apps/production/cluster.yaml":                       cluster,
		"apps/staging/kustomization.yaml":                    "resources: [../base]",
		"charts/web/Chart.yaml":                              "{apiVersion: v2, name: web, version: 0.1.0}",
		"charts/web/templates/a.yaml":                        "apiVersion: restate.dev/v1\nkind: {{ .Values.kind }}\n{{- end }}",
		"grafana/sources.yaml":                               "apiVersion: 1",
		"tools/tsconfig.json":                                "{/* A comment */}",
		".gitignore":                                         "dist",
	}
)

const inProduction = "clusters/production, Kustomization flux-system/apps:\n"

func TestAFluxRepositoryIsReadFromItsTop(t *testing.T) {
	prodApps := "clusters/production/apps.yaml"
	tell(t, map[string]story{
		"files that are no manifests": {fleet, files{"tools/tsconfig.json": "[", "grafana/sources.yaml": "apiVersion: 2", "dist/a.yaml": cluster}, "", nothing},
		"a base of two environments": {fleet, files{"apps/base/greeter.yaml": deployment2}, "", inProduction + newVersion +
			"clusters/staging, Kustomization flux-system/apps:\n" + with(newVersion, "default", "trial") + harmless},
		"an entry point": {fleet, files{"apps/base/greeter.yaml": deployment2}, "clusters/production", "Kustomization flux-system/apps:\n" + newVersion + harmless},
		"a path that a Kustomization names": {
			fleet, files{"apps/base/greeter.yaml": deployment2}, "apps/staging",
			"clusters/staging, Kustomization flux-system/apps:\n" + with(newVersion, "default", "trial") + harmless,
		},
		"a folder above such a path": {
			fleet, files{"apps/production/cluster.yaml": cluster + "  config: a = 1"}, "apps",
			inProduction + "restart RestateCluster prod: restarts 3 pods, because spec.config changed\nPods restart. No data is lost.",
		},
		"a patch that nothing leads to": {
			join(fleet, files{"apps/dev/kustomization.yaml": "patches: [{path: p.json}]", "apps/dev/p.json": "[]"}), files{"apps/dev/p.json": "[{}]"}, "",
			"unknown Folder apps/dev: not examined, because nothing that was read leads to p.json\n" + unexamined,
		},
		"a change of the Kustomization alone": {
			fleet, files{prodApps: flux("apps", "./apps/production", "images: [{name: greeter, newTag: '2'}]")}, "", inProduction + newVersion + harmless,
		},
		"a folder that nothing leads to": {fleet, files{"apps/dev/a.yaml": cluster}, "", "unknown Folder apps/dev: not examined, because nothing that was read leads to a.yaml\n" + unexamined},
		"a chart that nothing installs": {fleet, files{"charts/web/values.yaml": "a: b"}, "",
			"unknown Folder charts/web: not examined, because it is a chart that nothing which was read installs. Pipe helm template into this command\n" + unexamined},
		"a Kustomization that is removed": {fleet, files{prodApps: ""}, "", inProduction + "remove RestateCluster prod: removed, volumes kept\n" + stops +
			"remove RestateDeployment default/greeter: removed once its invocations have finished\nA Restate cluster stops. Its volumes are kept."},
		"a base with a variable": {
			join(fleet, files{prodApps: flux("apps", "./apps/production", "postBuild: {substitute: {N: '2'}}"), "apps/base/greeter.yaml": deployment + "  replicas: ${N}"}),
			files{"apps/base/greeter.yaml": deployment2 + "  replicas: ${N}"}, "apps/base", with(newVersion, " greeter-HASH", "") + harmless,
		},
		"a repository without our objects": {files{"a.yaml": namespace}, files{"b.yaml": "a: b"}, "", "Found no Restate object to compare."},
	})
}

func TestWhatIsPrunedDependsOnTheTool(t *testing.T) {
	const kept = "update RestateCluster prod: leaves Git, and stays in the cluster as it is, because "
	const deletes = "data-loss Namespace prod: removed, which deletes the volumes of RestateCluster prod. Keep it in Git, or first merge a commit that " +
		"annotates it with kustomize.toolkit.fluxcd.io/prune: disabled, argocd.argoproj.io/sync-options: Prune=false,Delete=false or helm.sh/resource-policy: keep\nData or invocations can be lost."
	base := files{"apps/cluster.yaml": cluster, "apps/namespace.yaml": namespace, "apps/README": "Apps"}
	annotated := func(annotation string) files {
		return files{"apps/namespace.yaml": namespace + "  annotations: {" + annotation + "}"}
	}
	underFlux, underArgo := files{"sync/a.yaml": flux("apps", "apps", "")}, files{"sync/a.yaml": argo("apps", "path: apps", "")}
	withoutNamespace, withoutCluster := files{"apps/namespace.yaml": ""}, files{"apps/cluster.yaml": ""}
	const byFlux, byArgo = "sync, Kustomization flux-system/apps:\n", "sync, Application apps:\n"
	tell(t, map[string]story{
		"a Namespace":                         {join(base, underFlux), withoutNamespace, "", byFlux + deletes},
		"a Namespace that Flux may not prune": {join(base, underFlux, annotated("kustomize.toolkit.fluxcd.io/prune: disabled")), withoutNamespace, "", nothing},
		"a mark for the other tool":           {join(base, underArgo, annotated("kustomize.toolkit.fluxcd.io/prune: disabled")), withoutNamespace, "", byArgo + deletes},
		"a Namespace that Argo CD may not prune": {
			join(base, underArgo, annotated(`argocd.argoproj.io/sync-options: "Replace=true, Prune=false"`)), withoutNamespace, "", nothing,
		},
		"a Namespace in a folder of all environments": {
			files{"envs/a/c.yaml": cluster, "envs/b/c.yaml": cluster, "shared/n.yaml": namespace}, files{"shared/n.yaml": ""}, "", "shared:\n" + deletes,
		},
		"a Kustomization that does not prune": {
			join(base, files{"sync/a.yaml": with(underFlux["sync/a.yaml"], "prune: true", "prune: false")}), withoutCluster, "",
			byFlux + kept + "Kustomization flux-system/apps does not prune\n" + harmless,
		},
		"an Application without the finalizer": {
			join(base, files{"sync/a.yaml": with(underArgo["sync/a.yaml"], "resources-finalizer", "other")}), files{"sync/a.yaml": ""}, "",
			byArgo + kept + "deleting Application apps leaves its objects\n" + harmless,
		},
		"a move between files": {base, files{"apps/cluster.yaml": "", "apps/restate.yaml": cluster}, "", nothing},
		"a move between folders": {base, files{"apps/cluster.yaml": "", "restate/cluster.yaml": cluster}, "",
			"restate:\nunknown RestateCluster prod: moves here from apps. That deletes it, unless the two are applied together\n" + unexamined},
		"a Namespace that moves between Kustomizations": {
			join(base, underFlux), files{"apps/namespace.yaml": "", "infra/n.yaml": namespace, "sync/b.yaml": flux("infra", "infra", "")}, "",
			"sync, Kustomization flux-system/infra:\nunknown Namespace prod: moves from Kustomization flux-system/apps to Kustomization flux-system/infra, " +
				"and is deleted if the first prunes it before the second has applied it. Turn pruning off for it in a commit before this one\n" + unexamined,
		},
		"pruning that is turned off in the same commit": {
			join(base, underFlux), join(withoutNamespace, files{"sync/a.yaml": with(underFlux["sync/a.yaml"], "prune: true", "prune: false")}), "", byFlux + deletes,
		},
		"a Namespace that another folder defines too": {
			join(base, files{"staging/n.yaml": namespace}), withoutNamespace, "",
			"apps:\nunknown Namespace prod: not examined, because only staging defines it now. If that goes to another Kubernetes cluster, " +
				"the volumes of RestateCluster prod are deleted\n" + unexamined,
		},
		"the Namespace of a remote chart": {
			files{"a.yaml": deployment, "n.yaml": namespace, "r.yaml": "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: r, namespace: prod}}"},
			files{"n.yaml": ""}, "", "unknown Namespace prod: not examined, because it is removed with all that HelmRelease prod/r has installed in it, which was not read\n" + unexamined,
		},
		"a move between Kustomizations": {
			join(base, underFlux), files{"apps/cluster.yaml": "", "restate/c.yaml": cluster, "sync/b.yaml": flux("restate", "restate", "")}, "",
			"sync, Kustomization flux-system/restate:\nunknown RestateCluster prod: moves from Kustomization flux-system/apps to Kustomization flux-system/restate, " +
				"and is deleted if the first prunes it before the second has applied it. Turn pruning off for it in a commit before this one\n" + unexamined,
		},
	})
}

func TestWhatCannotBeReadIsUnknownIfItChanges(t *testing.T) {
	const by = "sync, Kustomization flux-system/apps:\n"
	const nameless = "new-version RestateDeployment default/greeter: new version, the old one drains\n"
	fromCluster := files{"sync/a.yaml": flux("apps", "apps", "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}")}
	variable := deployment + "  replicas: ${COUNT}\n"
	secret := func(data string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: vars}, sops: {mac: a}, stringData: {TAG: 'ENC[AES256_GCM,data:" + data + ",type:str]'}}"
	}
	tagged := files{"apps/a.yaml": with(deployment, "greeter:1", "greeter:${TAG}")}
	remote := "resources: [a.yaml, 'https://user:password@git.example.com/base?ref=v1&token=a']"
	release := "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: pay}, spec: {chartRef: {kind: OCIRepository, name: pay}}}"
	source := "{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: pay}, spec: {ref: {tag: v1}}}"
	set := "{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {name: all}, spec: {generators: []}}"
	pinning := deployment + "          envFrom: [{secretRef: {name: vars}}]\n  rollout: {snapshotConfig: true}\n"
	tell(t, map[string]story{
		"a variable beside a change": {join(fromCluster, files{"apps/a.yaml": variable}), files{"apps/a.yaml": with(variable, ":1", ":2")}, "", by + nameless + harmless},
		"a variable that is supplied": {
			join(fromCluster, files{"apps/a.yaml": deployment}), files{"apps/a.yaml": variable}, "--set COUNT=4",
			by + "scale RestateDeployment default/greeter: scales from 1 to 4 pods\n" + harmless,
		},
		"a variable in place of a value": {
			join(fromCluster, files{"apps/a.yaml": cluster}), files{"apps/a.yaml": with(cluster, "replicas: 3", "replicas: ${NODES}")}, "",
			by + "unknown RestateCluster prod: spec.compute.replicas is made from ${NODES}, which has no value here (--set gives one)\n" + unexamined,
		},
		"a default that the cluster may override": {
			join(fromCluster, files{"apps/a.yaml": deployment}), files{"apps/a.yaml": with(deployment, ":1", ":${TAG:=2}")}, "", by + nameless + harmless,
		},
		"an encrypted variable": {
			join(fromCluster, tagged, files{"sync/vars.yaml": secret("a")}), files{"sync/vars.yaml": secret("b")}, "",
			by + "unknown RestateDeployment default/greeter: spec.template.spec.containers[0].image has changed, and is encrypted\n" + unexamined,
		},
		"an encrypted Secret that is pinned": {
			files{"a.yaml": pinning, "b.yaml": secret("a")}, files{"b.yaml": secret("b")}, "--snapshot-secrets",
			"unknown RestateDeployment default/greeter: it may get a new version, since it pins Secret vars: stringData.TAG has changed, and is encrypted\n" + unexamined,
		},
		"a pinned Secret that something else makes": {files{"a.yaml": pinning}, files{"a.yaml": with(pinning, ":1", ":2")}, "--snapshot-secrets", nameless + harmless},
		"a remote base": {
			files{"kustomization.yaml": remote, "a.yaml": deployment}, files{"kustomization.yaml": with(remote, "v1", "v2"), "a.yaml": deployment2}, "",
			newVersion + "unknown Folder .: not examined, because it uses the remote base https://git.example.com/base?ref=v1; " +
				"it uses the remote base https://git.example.com/base?ref=v2\n" + unexamined,
		},
		"the tag of a remote chart": {
			files{"a.yaml": deployment, "b.yaml": release, "c.yaml": source}, files{"c.yaml": with(source, "tag: v1", "tag: v2")}, "",
			"unknown HelmRelease pay: not examined, because its source, OCIRepository pay, is not this repository\n" + unexamined,
		},
		"a remote chart that does not change": {files{"a.yaml": deployment, "b.yaml": release}, files{"a.yaml": deployment2}, "", newVersion + harmless},
		"an ApplicationSet": {
			files{"a.yaml": deployment}, files{"b.yaml": set}, "",
			"unknown ApplicationSet all: not examined, because what it generates is known only to its controller\n" + unexamined,
		},
		"an input of an ApplicationSet": {
			files{"a.yaml": deployment, "b.yaml": set, "envs/config.json": "{}"}, files{"envs/config.json": "[]"}, "",
			"unknown Folder envs: not examined, because nothing that was read leads to config.json\n" + unexamined,
		},
		"a Secret's value beside a variable": {
			files{"sync/a.yaml": flux("apps", "apps", "postBuild: {substitute: {PASSWORD: hunter2}}"), "apps/a.yaml": deployment},
			files{"apps/a.yaml": deployment + "          args: ['${PASSWORD}@${HOST}']"}, "",
			by + "unknown RestateDeployment default/greeter: spec.template.spec.containers[0].args[0] is made from ${HOST}, which has no value here (--set gives one)\n" + unexamined,
		},
		"variables from another Secret": {
			join(fromCluster, tagged), files{"sync/a.yaml": with(fromCluster["sync/a.yaml"], "name: vars", "name: other")}, "",
			"sync:\nunknown Kustomization flux-system/apps: not examined, because it changes its branch, its repository, or an input that only the cluster has\n" + unexamined,
		},
		"a plugin of kustomize beside a change": {
			files{"kustomization.yaml": "{resources: [a.yaml], generators: [g.yaml]}", "g.yaml": "{apiVersion: viaduct.ai/v1, kind: ksops}", "a.yaml": deployment},
			files{"a.yaml": deployment2}, "", newVersion + harmless,
		},
		"a template that does not change": {files{"a.yaml": deployment, "b.yaml": with(cluster, "name: prod", "{% if a %}")}, files{"a.yaml": deployment2}, "", newVersion + harmless},
		"what was broken before": {
			files{"a.yaml": deployment + "  a: b: c"}, files{"a.yaml": deployment}, "",
			"unknown File a.yaml: not examined, because before the change, main:a.yaml:14: mapping values are not allowed in this context\nFound no Restate object to compare. " + unexamined,
		},
	})
}

func TestAnArgoCDRepositoryIsReadFromItsTop(t *testing.T) {
	apps := files{
		"root.yaml":                  argo("root", "path: argocd", ""),
		"argocd/staging.yaml":        argo("staging", "path: overlay", "destination: {name: staging}"),
		"argocd/prod.yaml":           argo("prod", "path: plain, directory: {recurse: true, exclude: '{old/*,*.json}'}", "destination: {namespace: shop}"),
		"overlay/kustomization.yaml": "resources: [a.yaml]", "overlay/a.yaml": deployment,
		"plain/deep/a.yaml": deployment, "plain/old/a.yaml": deployment2,
	}
	const staging = "Application staging:\n"
	tell(t, map[string]story{
		"a directory": {apps, files{"plain/deep/a.yaml": deployment2}, "", "Application prod:\n" + with(newVersion, "default", "shop") + harmless},
		"an image of the Application": {
			apps, files{"argocd/staging.yaml": argo("staging", "path: overlay, kustomize: {images: ['greeter=registry:5000/greeter:2']}", "destination: {name: staging}")},
			"", staging + newVersion + harmless,
		},
		"an image that the Image Updater has written": {
			apps, files{"overlay/.argocd-source-staging.yaml": "kustomize: {images: ['greeter:2']}"}, "root.yaml", staging + newVersion + harmless,
		},
		"a source that is pinned to a tag": {
			apps, files{"argocd/staging.yaml": argo("staging", "path: overlay, targetRevision: v1.2.0", "destination: {name: staging}")}, "",
			"Application root:\nunknown Application staging: not examined, because its source is the revision v1.2.0, which is not a branch\n" + unexamined,
		},
		"a file for each environment": {
			files{"argocd/a.yaml": argo("app", "path: a", ""), "argocd/b.yaml": argo("app", "path: b", ""), "a/a.yaml": deployment, "b/a.yaml": deployment},
			files{"b/a.yaml": deployment2}, "", "argocd, Application app:\n" + newVersion + harmless,
		},
	})
}

func TestASubmoduleThatMovesIsUnknown(t *testing.T) {
	w := workspaceWith(t, files{"a.yaml": deployment})
	w.commit()
	w.exec(0, "git", "update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",vendor")
	w.run(1, "plan main . --fail-on unknown", "Folder vendor: not examined, because it is a git submodule")
}

func TestACommitThatTheToolCannotApplyIsInvalid(t *testing.T) {
	for want, commit := range map[string]files{
		"its path apps/prod: file does not exist":                      {"clusters/production/apps.yaml": flux("apps", "./apps/prod", "")},
		"cannot be applied any more: building apps/staging":            {"apps/staging/kustomization.yaml": "resources: [../bases]"},
		"this operator has no RestateDeployment in restate.io/v1beta1": {"apps/base/greeter.yaml": with(deployment, "restate.dev", "restate.io")},
	} {
		w := workspaceWith(t, fleet)
		w.commit()
		w.write(commit)
		w.run(1, "plan main .", want)
	}
}

func TestABrokenFileOfOursIsAnError(t *testing.T) {
	for _, path := range []string{"apps/base/greeter.yaml", "clusters/staging/apps.yaml"} {
		w := workspaceWith(t, fleet)
		w.commit()
		w.write(files{path: with(fleet[path], "spec:", "spec: a: [")})
		w.run(2, "plan main .", path+":")
	}
}

func TestNothingIsFetchedUnlessAFlagSaysSo(t *testing.T) {
	requests := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- r.URL.Path
		fmt.Fprint(w, deployment)
	}))
	defer server.Close()
	w := workspaceWith(t, files{
		"base/kustomization.yaml":  "resources: [" + server.URL + "/base.yaml]",
		"patch/kustomization.yaml": "patches: [{path: '" + server.URL + "/patch.yaml'}]",
	})
	w.run(0, "render base", "was not examined, because it uses the remote base")
	w.run(0, "render patch", "nothing is fetched without --fetch")
	if len(requests) > 0 {
		t.Error("it fetched", <-requests)
	}
	w.run(0, "render base --fetch", "kind: ReplicaSet")
}
