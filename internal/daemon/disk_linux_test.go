package daemon

import (
	"bufio"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// breakFlushes puts /dev/null, which takes writes and fails to flush, in the place of this process's open file.
func breakFlushes(t *testing.T, path string) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer null.Close()
	links, _ := filepath.Glob("/proc/self/fd/*") // the pattern is well formed
	for _, link := range links {
		target, _ := os.Readlink(link) // one that has been closed is not it
		fd, _ := strconv.Atoi(filepath.Base(link))
		if target == path && syscall.Dup3(int(null.Fd()), fd, syscall.O_CLOEXEC) == nil {
			return
		}
	}
	t.Fatalf("%s is not open", path)
}

func TestDaemonExitsWhenItsDiskFailsToFlush(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	lines, logged := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		defer logged.Close()
		log := slog.New(slog.NewTextHandler(logged, nil))
		ended <- Run(t.Context(), Options{Listen: "127.0.0.1:0", Storage: Storage{Store: dir}, Log: log})
	}()
	var addr string
	for scanner := bufio.NewScanner(lines); addr == "" && scanner.Scan(); {
		addr = regexp.MustCompile(`http://\S+`).FindString(scanner.Text())
	}
	go io.Copy(io.Discard, lines) //nolint:errcheck // it ends with the daemon
	write := func() bool {
		response, err := http.Post(addr+"/tf/a", "", strings.NewReader(time.Now().String()))
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
	for deadline := time.Now().Add(time.Minute); !write(); {
		if time.Now().After(deadline) {
			t.Fatal("the daemon takes no write")
		}
	}

	breakFlushes(t, filepath.Join(dir, "lockd.journal"))
	if write() {
		t.Error("a write was acknowledged")
	}
	select {
	case err := <-ended:
		if err == nil || !strings.Contains(err.Error(), "the disk failed to flush") {
			t.Errorf("the daemon ended with %v", err)
		}
	case <-time.After(time.Minute):
		t.Fatal("the daemon goes on")
	}
}
