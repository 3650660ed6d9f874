package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/backup"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/state"
	"github.com/lockd/lockd/pkg/client"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the state versions and the lease history of every name to a file",
		Long: `Save the state versions and the lease history of every name to FILE, or to standard output if FILE is -.
The daemon goes on serving, and each name is saved as it was at one moment. Encrypted state stays encrypted.
FILE is created or replaced only once the backup is complete.`,
		Args: oneFile,
	}
	var storage daemon.Storage
	var options client.BackupOptions
	readStoreFlags(cmd, &storage, "LOCKD_BACKUP_STORE",
		"read this store directly instead of through a daemon: a folder, etcd://… or consul://…")
	cmd.Flags().BoolVar(&options.SkipDamaged, "skip-damaged", false,
		"leave out the content of damaged versions instead of failing")
	return completesFiles(callsDaemon(cmd, func(c caller, args []string) error {
		ctx, stop := interruptible(c.ctx)
		defer stop()
		source := func(w io.Writer) error { return c.Backup(ctx, w, options) }
		if storage.Store != "" {
			source = func(w io.Writer) error { return c.backUpStore(ctx, storage, w, options) }
		}
		var summary backup.Summary
		save := func(w io.Writer) (err error) {
			progress := c.progress("backing up")
			summary, err = backup.Copy(w, source, func(done, about int64) {
				progress.say(fmt.Sprintf("%d of about %d MiB", done>>20, max(done, about)>>20))
			})
			if err == nil && summary.Names == 0 {
				err = checkEmptyBackup(storage, args[0])
			}
			return cmp.Or(context.Cause(ctx), err)
		}
		var err error
		if args[0] == "-" {
			err = save(c.out)
			c.out = cmd.ErrOrStderr() // the summary must not end up in the backup
		} else {
			err = backup.SaveWhole(args[0], save)
		}
		if err != nil {
			return err
		}
		return show(c, summary, func() { printSummary(c, "saved", summary) })
	}))
}

// readStoreFlags is for a command that reads through the daemon unless it is given a store.
func readStoreFlags(cmd *cobra.Command, storage *daemon.Storage, variable, usage string) {
	cmd.Flags().StringVar(&storage.Store, "store", "", usage)
	// The flag does not read LOCKD_STORE: that is often set for a daemon on this machine, which has the folder locked.
	setVariable(cmd, "store", variable)
	cmd.Flags().StringVar(&storage.StateS3, "state-s3", "",
		"with --store, the `s3://BUCKET/PREFIX` in which that store's daemons keep state")
}

// checkEmptyBackup keeps the empty backup of a lost or misspelt store from replacing the last good backup.
func checkEmptyBackup(storage daemon.Storage, path string) error {
	if storage.Store != "" {
		return errors.New("that store has no names in it; check --store")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil // there is no earlier backup to protect
	}
	defer file.Close()
	old, err := backup.Verify(buffered(file))
	if err == nil && old.Names > 0 {
		return fmt.Errorf("the store is empty, so %s, which has %s, was not replaced", path, counted(old.Names, "name"))
	}
	return nil
}

func (c caller) backUpStore(ctx context.Context, from daemon.Storage, w io.Writer, options client.BackupOptions) error {
	return from.Inspect(ctx, func(v *state.Repository, faults []error) error {
		if len(faults) > 0 && !options.SkipDamaged {
			return fmt.Errorf("the store is damaged: %w; to back up what is still whole, add --skip-damaged", faults[0])
		}
		if len(faults) > 0 {
			c.note("the store is damaged, so names and recent writes may be missing from this backup: %v", faults[0])
		}
		return v.Backup(ctx, w, options.SkipDamaged)
	})
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty store from a backup",
		Long: `Fill the daemon's empty store from a backup. With --store, fill that store directly, with no daemon.
Every lease in the backup is ended, and new fencing tokens are larger than any given before.
If a restore is interrupted, run it again. To bring back one version of one state, use lockd state restore.`,
		Args: oneFile,
	}
	var storage daemon.Storage
	storageFlags(cmd, &storage,
		"fill this store directly instead of through a daemon: a folder, etcd://… or consul://…")
	check := cmd.Flags().Bool("check", false, "only check that the backup is intact, and say what it holds")
	return completesFiles(callsDaemon(cmd, func(c caller, args []string) error {
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a plain file, as a backup must be: "+
				"it is checked to its end before it is used", args[0])
		}
		content := io.NewSectionReader(file, 0, info.Size())
		summary, err := backup.Verify(buffered(c.progress("checking").through(content)))
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		if *check {
			return show(c, summary, func() { printSummary(c, "the backup is whole, with", summary) })
		}
		content = c.progress("restoring").through(content)
		if storage.Store == "" {
			err = c.restoreThroughDaemon(storage, content)
		} else {
			err = storage.WithRepository(c.ctx, func(v *state.Repository) error {
				return v.Restore(c.ctx, buffered(content))
			})
		}
		if err != nil {
			return err
		}
		return show(c, summary, func() {
			printSummary(c, "restored", summary)
			if summary.Held > 0 {
				c.line("ended %s held at that time, holds included", counted(summary.Held, "lease"))
			}
		})
	}))
}

func (c caller) restoreThroughDaemon(storage daemon.Storage, content *io.SectionReader) error {
	if storage != (daemon.Storage{}) {
		return errors.New("--state-s3 and --state-quota go with --store; a daemon has its own")
	}
	return c.Restore(c.ctx, content)
}

func buffered(r io.Reader) io.Reader { return bufio.NewReaderSize(r, 256<<10) }

func printSummary(c caller, verb string, s backup.Summary) {
	c.line("%s %s and %s, as of %s",
		verb, counted(s.Names, "name"), counted(s.Versions, "version"), localTime(s.MadeAt))
	if len(s.Keys) > 0 {
		c.line("its state is encrypted, and a daemon needs these keys to read it: %s", strings.Join(s.Keys, ", "))
	}
	for _, d := range s.Damaged {
		c.line("version %d of %s was damaged, and has no content", d.Version, d.Name)
	}
}

func oneFile(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("this takes one FILE, and got %d arguments; usage: %s", len(args), cmd.UseLine())
	}
	return nil
}

// completesFiles has the shell complete file names.
func completesFiles(cmd *cobra.Command) *cobra.Command {
	cmd.ValidArgsFunction = nil
	return cmd
}
