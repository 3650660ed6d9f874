package page

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func get(path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w
}

func TestEveryFileIsServedWithATypeAndThePolicy(t *testing.T) {
	names, err := fs.Glob(files, "ui/*")
	if err != nil || len(names) == 0 {
		t.Fatalf("the embedded files are %q, %v", names, err)
	}
	for _, name := range append(names, "") {
		w := get("/" + name)
		if w.Code != http.StatusOK || w.Body.Len() == 0 || w.Header().Get("Content-Type") == "" {
			t.Errorf("/%s: got %d, %d bytes of type %q", name, w.Code, w.Body.Len(), w.Header().Get("Content-Type"))
		}
		policy := w.Header().Get("Content-Security-Policy")
		strict := strings.Contains(policy, "default-src 'none'") && strings.Contains(policy, "frame-ancestors 'none'")
		if !strict || strings.Contains(policy, "unsafe") {
			t.Errorf("/%s has the policy %q", name, policy)
		}
	}
}

func TestAnUnknownFileIsNeverAnEmptyState(t *testing.T) {
	for _, path := range []string{
		"/ui", "/ui/", "/ui/prod/vpc", "/ui/main.js/", "/ui//main.js",
		"/ui/../page.go", "/ui/../index.html", "/ui/%00", "/ui/%ff",
	} {
		got := get(path).Code
		if got != http.StatusBadRequest {
			t.Errorf("%s: got %d, want 400", path, got)
		}
	}
}
