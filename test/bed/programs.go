//go:build linux

package bed

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// Path returns the path of a file in this repository.
func Path(parts ...string) string { return filepath.Join(append([]string{root()}, parts...)...) }

var root = sync.OnceValue(func() string {
	folder, _ := os.Getwd()
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			return folder
		}
	}
	log.Fatal("Run the test bed from within the repository.")
	return ""
})

func kubernetesFolder() string {
	return cmp.Or(os.Getenv("KUBEBUILDER_ASSETS"), Path(".tools", "kubernetes", "bin"))
}

// RestateServer returns the path of the server. Run it only within a bed: it asks GitHub for updates at each start.
func RestateServer() string { return restateServer(RestateMinor()) }

// RestateMinor returns that server's release, such as 1.8.
func RestateMinor() string { return cmp.Or(os.Getenv("BED_RESTATE"), "1.8") }

func restateServer(minor string) string {
	return Path(".tools", "restate-"+minor, "bin", "restate-server")
}

// Program returns the path of one of the programs that the bed builds.
func Program(name string) string { return Path(".tools", "bed", name) }

func checkTools() error {
	needed := []string{RestateServer()}
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kubectl"} {
		needed = append(needed, filepath.Join(kubernetesFolder(), name))
	}
	for _, program := range needed {
		if !exists(program) {
			return fmt.Errorf("%s is missing. Run make tools. KUBEBUILDER_ASSETS, if set, must hold etcd, kube-apiserver, kube-controller-manager and kubectl", program)
		}
	}
	return nil
}

// buildPrograms runs before the bed is isolated, since Go may have to download modules.
func buildPrograms(extra []string) error {
	// Beds run side by side, and must not write one program at once.
	lock, err := os.Open(Path(".tools"))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	for _, build := range [][]string{
		append([]string{"-o", Program("") + "/", "./cmd/...", "./test/bed/cmd/sandbox", "./test/bed/cmd/idler"}, extra...),
		{"-o", Program("greeter-v1"), "-ldflags=-X main.version=v1", "./test/bed/cmd/greeter"},
		{"-o", Program("greeter-v2"), "-ldflags=-X main.version=v2", "./test/bed/cmd/greeter"},
		{"-o", Program("greeter-v3"), "-ldflags=-X main.version=v3", "./test/bed/cmd/greeter"},
	} {
		log.Println("Building", strings.Join(build[2:], " "))
		command := exec.Command("go", append([]string{"build"}, build...)...)
		command.Dir, command.Env = root(), append(os.Environ(), "CGO_ENABLED=0")
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("go build: %w\n%s", err, output)
		}
	}
	return nil
}

// Image is what the node runs in place of a container image.
type Image struct {
	// Program is the entry point. Without one, the container's command is looked up in the machine's /usr.
	Program string
	// Tools is a folder in .tools whose programs are on the container's PATH.
	Tools string
	Env   []string
}

// defaultImages are by repository, or by repository and tag.
func defaultImages() map[string]Image {
	restate := func(program string) Image {
		return Image{Program: program, Tools: "restatectl", Env: []string{
			"RESTATE_DISABLE_TELEMETRY=true", "RESTATE_DEFAULT_NUM_PARTITIONS=2", "RESTATE_ROCKSDB_TOTAL_MEMORY_SIZE=256MiB", "RESTATE_LISTEN_MODE=tcp",
		}}
	}
	return map[string]Image{
		"restate":                     restate(RestateServer()),
		"restate:1.5.3":               restate(restateServer("1.5")),
		"restate:1.6.2":               restate(restateServer("1.6")),
		"restate:1.7.12":              restate(restateServer("1.7")),
		"restate:1.8.1":               restate(restateServer("1.8")),
		"minio":                       {Tools: "minio"},
		"greeter":                     {Program: Program("greeter-v1")},
		"greeter:2":                   {Program: Program("greeter-v2")},
		"greeter:3":                   {Program: Program("greeter-v3")},
		"restate-operator":            {Program: Program("restate-operator")},
		"restate-cloud-tunnel-client": {Program: Program("idler")},
		"idler":                       {Program: Program("idler")},
		"cachefleet-handler":          {Program: Program("handler")},
		"cachefleet-cloud":            {Program: Program("cloud")},
		"hello":                       {Program: Program("hello-go")},
		"prometheus":                  {Program: Path(".tools", "prometheus")},
		"python":                      {Tools: "python"},
		"alpine":                      {},
	}
}

// AddImage makes an image known, by the last part of its repository and optionally its tag.
func (b *Bed) AddImage(name string, image Image) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.images[name] = image
}

// Push makes an image known as a copy of another.
func (b *Bed) Push(name, original string) {
	image, _ := b.image(original)
	b.AddImage(name, image)
}

func (b *Bed) image(reference string) (Image, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	tagged := path.Base(reference)
	if image, found := b.images[tagged]; found {
		return image, true
	}
	name, _, _ := strings.Cut(tagged, ":")
	image, found := b.images[name]
	return image, found
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
