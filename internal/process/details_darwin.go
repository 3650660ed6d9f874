package process

import (
	"bytes"
	"encoding/binary"
	"strings"

	"golang.org/x/sys/unix"
)

// commandLine reads a 32-bit count of arguments, the program's path, padding, and then the arguments.
func (id ID) commandLine() (path string, args []string) {
	raw, _ := unix.SysctlRaw("kern.procargs2", id.PID)
	if len(raw) < 4 {
		return "", nil
	}
	program, rest, _ := bytes.Cut(raw[4:], []byte{0})
	words := strings.Split(string(bytes.TrimLeft(rest, "\x00")), "\x00")
	return string(program), words[:min(len(words), int(binary.NativeEndian.Uint32(raw)))]
}

// Args returns the process's command line, or nil if that cannot be read.
func (id ID) Args() []string {
	_, args := id.commandLine()
	return args
}

// Dir returns "": macOS tells a working directory only to C.
func (ID) Dir() string { return "" }

// Env knows nothing on macOS.
func (ID) Env() map[string]string { return nil }

func (id ID) programPath() string {
	path, _ := id.commandLine()
	return path
}

// Walk visits the descendants of a process, parents first, and goes below those for which visit returns true.
func Walk(root int, visit func(Info) (descend bool)) { walkTable(root, visit) }
