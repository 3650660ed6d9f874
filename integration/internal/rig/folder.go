package rig

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// GateCommand is a shell command, quoted for HCL, that holds up an apply if GATE is set to a path. It makes the file
// GATE.reached, and waits for GATE.open.
const GateCommand = `[ -z \"$GATE\" ] || { touch $GATE.reached; until [ -e $GATE.open ]; do sleep 0.05; done; }`

// Folder is a temporary folder in which a test runs commands. Its methods take paths relative to it.
type Folder struct {
	Dir string
	t   testing.TB
}

// NewFolder returns an empty folder, which is removed when the test ends.
func NewFolder(t testing.TB) Folder { return Folder{Dir: t.TempDir(), t: t} }

// Path returns the absolute path of a file.
func (f Folder) Path(file string) string { return filepath.Join(f.Dir, file) }

// Write writes a file that may be run, with the folders above it, and returns its absolute path.
func (f Folder) Write(file, content string) string {
	f.t.Helper()
	err := os.MkdirAll(filepath.Dir(f.Path(file)), 0o700)
	if err != nil {
		f.t.Fatal(err)
	}
	return WriteFile(f.t, f.Dir, file, content)
}

// Read returns the content of a file, which must exist.
func (f Folder) Read(file string) string {
	f.t.Helper()
	return string(Must(os.ReadFile(f.Path(file)))(f.t))
}

// Has reports whether a file exists.
func (f Folder) Has(file string) bool { return Exists(f.Path(file)) }

// AwaitFile waits until p, or something that it has started, makes a file.
func (f Folder) AwaitFile(p *Process, file string) {
	f.t.Helper()
	Eventually(f.t, "the file "+file, func() bool {
		gone := p.Gone()
		if gone && !f.Has(file) {
			f.t.Fatalf("the run ended without making %s", file)
		}
		return f.Has(file)
	})
}

// WithGate returns a shell script that runs script with GATE set to a file of the folder; see [GateCommand].
func (f Folder) WithGate(gate, script string) string {
	return "export GATE='" + f.Path(gate) + "'; " + script
}

// AwaitGate waits until p has reached a gate.
func (f Folder) AwaitGate(p *Process, gate string) {
	f.t.Helper()
	f.AwaitFile(p, gate+".reached")
}

// OpenGate lets the apply that waits at a gate go on.
func (f Folder) OpenGate(gate string) {
	f.t.Helper()
	f.Write(gate+".open", "")
}

// WriteFile writes a file that may be run, and returns its path.
func WriteFile(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	// No fork may inherit the file while it is open for writing, or running it fails as "text file busy".
	syscall.ForkLock.RLock()
	err := os.WriteFile(path, []byte(content), 0o700)
	syscall.ForkLock.RUnlock()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Exists reports whether there is a file at path.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
