package process

import (
	"os"
	"path/filepath"
	"regexp"
	"sync"
)

// Version managers and CI actions install Terraform as terraform1.5.7, terraform_1.5.7 or terraform-bin.
var terraformName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(terraform|tofu|opentofu)([-_.]?(v?[0-9][0-9A-Za-z._-]*|bin|real))?$`)
})

// IsTerraform reports whether a program's file name is that of Terraform or OpenTofu.
func IsTerraform(program string) bool {
	return terraformName().MatchString(filepath.Base(program))
}

// smallestTerraform tells Terraform from the small programs that version managers install under its name.
// Every release since 0.12 is over twice this size.
const smallestTerraform = 24 << 20

// IsRealTerraform reports whether the process is Terraform or OpenTofu itself, and not a proxy of the same name.
func (id ID) IsRealTerraform() bool {
	return IsTerraform(id.Program()) && !IsWrapper(id.programPath())
}

// IsWrapper reports whether the file that stands for Terraform is too small to be that itself.
func IsWrapper(path string) bool {
	program, err := os.Stat(path)
	return err != nil || program.Size() < smallestTerraform
}
