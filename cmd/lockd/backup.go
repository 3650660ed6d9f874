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
		Use: "backup FILE", Short: "Save every name's versions and history; - writes to stdout", Args: oneFile,
		Long: "Save every name's versions and history, each name as of one moment, while the daemon serves.\n" +
			"Encrypted state stays encrypted. FILE appears, or is replaced, only once it is whole.",
	}
	var storage daemon.Storage
	var options client.BackupOptions
	readStoreFlags(cmd, &storage, "LOCKD_BACKUP_STORE",
		"read this store itself, as when its daemons have been stopped for a move")
	cmd.Flags().BoolVar(&options.SkipDamaged, "skip-damaged", false, "leave out the content of damaged versions, which otherwise fail the backup")
	return takingFile(calling(cmd, func(c caller, args []string) error {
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
			err, c.out = save(c.out), cmd.ErrOrStderr()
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
	// Beside a daemon LOCKD_STORE is often set, and that daemon has the folder locked.
	cmd.Flag("store").Annotations = map[string][]string{variableAnnotation: {variable}}
	cmd.Flags().StringVar(&storage.StateS3, "state-s3", "",
		"with --store, the `s3://BUCKET/PREFIX` that its daemons have")
}

// checkEmptyBackup keeps a store that has been lost, or misspelt, from taking the last good backup with it.
func checkEmptyBackup(storage daemon.Storage, path string) error {
	if storage.Store != "" {
		return errors.New("that store has no names in it; check --store")
	}
	if file, err := os.Open(path); err == nil {
		defer file.Close()
		if old, err := backup.Verify(buffered(file)); err == nil && old.Names > 0 {
			return fmt.Errorf("the store is empty, so %s, which has %s, was not replaced", path, counted(old.Names, "name"))
		}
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
		Use: "restore FILE", Short: "Fill an empty store from a backup", Args: oneFile,
		Long: "Fill an empty store from a backup: the daemon's, or with --store one that needs no daemon.\n" +
			"Every lease in it has ended, and all tokens go on above any given before. If it is interrupted, run it again.\n" +
			"To bring back one version of one state, see `lockd state restore`.",
	}
	var storage daemon.Storage
	storageFlags(cmd, &storage, "fill this store itself, in place of the daemon's: a folder, etcd://… or consul://…")
	check := cmd.Flags().Bool("check", false, "only make sure that the file is whole, and say what it holds")
	return takingFile(calling(cmd, func(c caller, args []string) error {
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil || !info.Mode().IsRegular() {
			return cmp.Or(err, fmt.Errorf("%s is not a plain file, as a backup must be: it is checked to its end before it is used", args[0]))
		}
		content := io.NewSectionReader(file, 0, info.Size())
		summary, err := backup.Verify(buffered(c.progress("checking").through(content)))
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		if *check {
			return show(c, summary, func() { printSummary(c, "the backup is whole, with", summary) })
		}
		if content = c.progress("restoring").through(content); storage.Store == "" {
			err = c.restoreThroughDaemon(storage, content)
		} else {
			err = storage.WithVault(c.ctx, func(v *state.Repository) error {
				return v.Restore(c.ctx, buffered(content))
			})
		}
		if err != nil {
			return err
		}
		return show(c, summary, func() {
			if printSummary(c, "restored", summary); summary.Held > 0 {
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
	c.line("%s %s and %s, as of %s", verb, counted(s.Names, "name"), counted(s.Versions, "version"), localTime(s.MadeAt))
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

// takingFile has the shell complete file names.
func takingFile(cmd *cobra.Command) *cobra.Command {
	cmd.ValidArgsFunction = nil
	return cmd
}
