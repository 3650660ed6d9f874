// Package drivers is the table of the backends that lockd knows.
package drivers
