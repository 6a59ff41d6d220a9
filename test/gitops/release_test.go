//go:build linux

package gitops

import (
	"crypto/x509"
	"debug/elf"
	"fmt"
	"path/filepath"
	goruntime "runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestTheReleaseIsWholeAndOfOneVersion(t *testing.T) {
	w := Bare(t)
	checked, err := w.TryOutput(dist, "sha256sum", "--check", "checksums.txt")
	w.Must(err)
	w.Contains(checked, "crds.yaml", "operator.yaml", "_image.tar", "restate-operator-crds-"+release+".tgz", "schemas/restate.dev/restatecluster_v1.json")
	w.Contains(w.Output(filepath.Join(Bed.Folder, "image/app/restate-operator"), "--version"), release)
	w.Contains(w.ReadFile(dist, "operator.yaml"), "image: "+registry+"/restate-operator:"+release)
	w.Contains(w.Output("helm", "template", "oci://"+registry+"/restate-operator-crds", "--version", release, "--plain-http"), "helm.sh/resource-policy: keep")

	program, err := elf.Open(filepath.Join(dist, "restate-operator_"+release+"_linux_"+goruntime.GOARCH))
	w.Must(err)
	defer program.Close()
	w.Equal("whether it needs a loader", program.Section(".interp") != nil, false)
	w.Equal("whether the image has roots", x509.NewCertPool().AppendCertsFromPEM([]byte(w.ReadFile(Bed.Folder, "image/etc/ssl/certs/ca-certificates.crt"))), true)
	config, err := crane.Config(registry+"/restate-operator:"+release, crane.WithPlatform(&oci.Platform{OS: "linux", Architecture: goruntime.GOARCH}))
	w.Must(err)
	w.Contains(string(config), `"User":"1000:3000"`)

	foreign := w.WriteFiles(t.TempDir(), map[string]string{"precious": ""})
	_, err = w.TryOutput(bed.Path(), bed.Program("dist"), "-version", release, "-out", foreign)
	w.Contains(fmt.Sprint(err), "holds no release")
	w.ReadFile(foreign, "precious")
}

func TestTheSchemasJudgeTheManualsExamples(t *testing.T) {
	w := Bare(t)
	examples, _ := filepath.Glob(bed.Path("docs/examples/*.yaml"))
	w.Equal("whether there are examples", len(examples) > 0, true)
	for _, example := range examples {
		object := w.Objects(w.ReadFile(example))[0]
		kind := object.GroupVersionKind()
		schema, err := jsonschema.NewCompiler().Compile(filepath.Join(dist, "schemas", kind.Group, strings.ToLower(kind.Kind)+"_"+kind.Version+".json"))
		w.Must(err)
		w.Must(schema.Validate(object.Object))
		w.Contains(fmt.Sprint(schema.Validate(w.Merge(w.ReadFile(example), `spec: {misspelt: 1}`).Object)), "misspelt")
	}
}
