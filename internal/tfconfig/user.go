package tfconfig

import (
	"net/url"
	"strings"

	"github.com/lockd/lockd/internal/text"
)

// The http backend's user name carries the root module to the daemon. Terraform sends no other free text with a
// write, and a daemon that knows nothing of modules ignores the name.
const (
	plainUser = "lockd"
	maxModule = 256
)

// UserOfModule returns the user name under which a root module writes its state. module may be empty.
func UserOfModule(module string) string {
	if module == "" {
		return plainUser
	}
	return plainUser + "/" + url.QueryEscape(module)
}

// ModuleOfUser undoes [UserOfModule]. It returns "" for any other user name.
func ModuleOfUser(user string) string {
	escaped, isOurs := strings.CutPrefix(user, plainUser+"/")
	module, err := url.QueryUnescape(escaped)
	if !isOurs || err != nil {
		return ""
	}
	return text.Clip(module, maxModule)
}
