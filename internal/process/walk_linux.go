package process

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

var listsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat("/proc/thread-self/children")
	return err == nil
})

// Walk visits the descendants of a process, parents first, and goes below those for which visit returns true. It costs
// little however many processes the machine has, but can miss one whose siblings are ending at that moment.
func Walk(root int, visit func(Info) (descend bool)) {
	if !listsChildren() {
		walkTable(root, visit)
		return
	}
	for queue := []int{root}; len(queue) > 0; queue = queue[1:] {
		for _, pid := range childrenOf(queue[0]) {
			info, err := Inspect(pid)
			if err != nil {
				continue
			}
			descend := visit(info)
			if descend {
				queue = append(queue, pid)
			}
		}
	}
}

// childrenOf runs several times a second for as long as a run lasts, and reads a file for each thread. So it makes
// the system calls itself: an os.File would double their number.
func childrenOf(pid int) (children []int) {
	tasks, err := os.Open(fmt.Sprintf("/proc/%d/task", pid))
	if err != nil {
		return nil // the process has gone
	}
	defer tasks.Close()
	threads, _ := tasks.Readdirnames(0) // likewise
	dir := int(tasks.Fd())
	for _, thread := range threads {
		for word := range bytes.FieldsSeq(readAt(dir, thread+"/children")) {
			child, _ := strconv.Atoi(string(word))
			children = append(children, child)
		}
	}
	return children
}

// readAt returns as much of a file in dir as can be read.
func readAt(dir int, path string) (content []byte) {
	fd, err := unix.Openat(dir, path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	var buffer [512]byte
	for {
		n, _ := unix.Read(fd, buffer[:])
		if n <= 0 {
			return content
		}
		content = append(content, buffer[:n]...)
	}
}
