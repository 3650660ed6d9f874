package process

import (
	"os"
	"slices"
	"testing"
)

func TestOnlyPagesThatTheFileStillHoldsAreUnmapped(t *testing.T) {
	const smaps = `00400000-01000000 r-xp 00000000 fe:00 7    /opt/my tools/lockd
Anonymous:             0 kB
Swap:                  0 kB
01000000-02000000 r--p 00c00000 fe:00 7    /opt/my tools/lockd
Anonymous:             0 kB
Swap:                  0 kB
02000000-02100000 r--p 01c00000 fe:00 7    /opt/my tools/lockd
Anonymous:            12 kB
Swap:                  0 kB
02100000-02200000 r--p 01d00000 fe:00 7    /opt/my tools/lockd
Anonymous:             0 kB
Swap:                  4 kB
02200000-02300000 rw-p 01e00000 fe:00 7    /opt/my tools/lockd
Anonymous:             0 kB
Swap:                  0 kB
7f0000000000-7f0000001000 r--p 00000000 00:00 0 
Anonymous:             0 kB
Swap:                  0 kB
7f0000001000-7f0000002000 r-xp 00000000 fe:00 8    /usr/lib/libc.so.6
Anonymous:             0 kB
Swap:                  0 kB
`
	got := unmodifiedMappings(smaps, "/opt/my tools/lockd")
	want := []mapping{{0x400000, 0x1000000}, {0x1000000, 0x2000000}}
	if !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
	got = unmodifiedMappings(smaps, "")
	if got != nil {
		t.Errorf("with no program's path: got %x, want none", got)
	}
}

func TestThisProgramsCodeIsFoundAfterUnmapping(t *testing.T) {
	UnmapProgramPages()
	smaps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Fatal(err)
	}
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	if len(unmodifiedMappings(string(smaps), program)) == 0 {
		t.Errorf("no mapping of %s in:\n%s", program, smaps)
	}
}
