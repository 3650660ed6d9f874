package process

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// UnmapProgramPages takes the program's code and constants out of this process's resident memory. Those that it uses
// again come back from the page cache. Most were needed only to initialise libraries.
func UnmapProgramPages() {
	smaps, _ := os.ReadFile("/proc/self/smaps") // without it the pages stay, which does no harm
	program, _ := os.Readlink("/proc/self/exe")
	for _, m := range unmodifiedMappings(string(smaps), program) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.start, m.end-m.start, unix.MADV_DONTNEED) // likewise
	}
}

type mapping struct{ start, end uintptr }

// unmodifiedMappings returns the read-only mappings of a file that can be read from it again. One that the loader has
// relocated has anonymous pages, in memory or in swap, whose content would be lost.
func unmodifiedMappings(smaps, file string) (found []mapping) {
	var current mapping
	unmodified := false
	for line := range strings.Lines(smaps) {
		fields := strings.Fields(line)
		switch {
		case len(fields) < 2:
		case !strings.HasSuffix(fields[0], ":"): // a mapping's first line: START-END PERMISSIONS … FILE
			_, err := fmt.Sscanf(fields[0], "%x-%x", &current.start, &current.end)
			isOfFile := file != "" && strings.HasSuffix(line, " "+file+"\n")
			unmodified = err == nil && isOfFile && strings.HasPrefix(fields[1], "r-")
		case fields[0] == "Anonymous:" && fields[1] != "0":
			unmodified = false
		case fields[0] == "Swap:" && fields[1] == "0" && unmodified: // this line comes after the other
			found = append(found, current)
		}
	}
	return found
}
