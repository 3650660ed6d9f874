package auth

import "github.com/lockd/lockd/internal/config"

// RoleEverywhere returns the highest role that the caller has on every name there could be.
func (c Caller) RoleEverywhere() (role config.Role) {
	for _, rule := range c.rules {
		role = max(role, rule.RoleEverywhere())
	}
	if c.leased != "" {
		return min(role, config.Read)
	}
	return role
}
