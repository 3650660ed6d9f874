package tfstate

import (
	"maps"
	"slices"
)

// Difference compares a version with the current state. Each list holds addresses, in order.
type Difference struct {
	// Missing is listed only by the version.
	Missing []string `json:"missing"`
	// Different is listed by both, and the version has an object there whose id the current state does not.
	Different []string `json:"different"`
	// Extra is listed only by the current state.
	Extra []string `json:"extra"`
}

// Compare says how version differs from current.
func Compare(version, current Resources) Difference {
	d := Difference{Missing: []string{}, Different: []string{}, Extra: []string{}}
	for _, address := range slices.Sorted(maps.Keys(version)) {
		unknown := func(o object) bool { return !slices.Contains(current[address], o) }
		if current[address] == nil {
			d.Missing = append(d.Missing, address)
		} else if slices.ContainsFunc(version[address], unknown) {
			d.Different = append(d.Different, address)
		}
	}
	for _, address := range slices.Sorted(maps.Keys(current)) {
		if version[address] == nil {
			d.Extra = append(d.Extra, address)
		}
	}
	return d
}
