package main

import "github.com/lockd/lockd/pkg/lease"

// largestPage is the most that a daemon lists at a time.
const largestPage = 1000

// allPages calls list for one page after another, starting with page, and returns all their items.
func allPages[T any](page lease.Page, list func(lease.Page) (items []T, next string, err error)) ([]T, error) {
	all := []T{}
	for {
		items, next, err := list(page)
		all = append(all, items...)
		if err != nil || next == "" {
			return all, err
		}
		page.After = next
	}
}
