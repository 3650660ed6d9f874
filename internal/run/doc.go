// Package run is lockd run: it keeps a command under a lock that frees itself, and stops it gently before it stops it
// hard. It joins the packages supervise, leaser, driver and shim, which know nothing of each other.
//
// A run has two processes. The front is the one that was started, which CI runners and people signal. Its child, the
// keeper, holds the lock and is the command's parent. If either is killed, the other stops the command and holds the
// lock until the whole tree is gone. Nobody signals the keeper alone, so a signal that reaches it was sent to every
// process, and must not be passed on: Terraform aborts on a second.
//
// To follow a run, read in this order:
//
//   - front.go starts the keeper and relays signals to it. shim.go gets there when a script calls a tool.
//   - keeper.go prepares the command, starts it, and waits for it.
//   - prepare.go finds the state, and acquire.go takes its lease and its lock. script.go prepares any command that
//     is not a tool, and stored.go a state that lockd stores.
//   - monitor.go stops or halts the command when the lease or the lock is in trouble.
//   - ending.go decides whether the run ended cleanly, and release.go records that and frees the lock.
package run
