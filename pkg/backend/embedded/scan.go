package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// scan is the result of reading and verifying a folder. Reading changes nothing, and goes on past damage.
type scan struct {
	dir   string
	pages *pageReader
	// faults is empty if the files hold all that was acknowledged. Large values are checked only when they are read.
	faults []error

	// format is zero for a database that has never been written to.
	format            int
	id, epoch, digest []byte
	sum               contentSum
	pulses            map[string]time.Duration
	// entries and large say where each key's bytes lie. They are nil except for [Inspect].
	entries, large map[string]extent

	// checkpointed is the database's revision, and revision that of the journal's last commit, if that is later.
	checkpointed, revision backend.Revision
	journal                journal
	replayed               writes
}

func newScan(dir string) *scan {
	return &scan{
		dir:      dir,
		pulses:   map[string]time.Duration{},
		replayed: writes{},
		journal:  journal{path: filepath.Join(dir, journalName)},
	}
}

// maxFaults bounds the report on a file that is damaged all over.
const maxFaults = 100

func (s *scan) fault(err error) {
	if len(s.faults) < maxFaults {
		s.faults = append(s.faults, err)
	}
}

func (s *scan) databaseFault(err error) { s.fault(fmt.Errorf("%s: %w", fileName, err)) }

// read records damage in faults. It returns an error only for a file that is foreign, newer or wholly unreadable.
func (s *scan) read(database *os.File) error {
	var err error
	s.pages, err = newPageReader(database, s.databaseFault)
	if errors.Is(err, errNoMeta) {
		return damaged(s.dir, fmt.Errorf("%s is an invalid database: %w", fileName, err))
	}
	if err != nil {
		return err
	}
	buckets := map[string]extent{}
	s.pages.walk(s.pages.root, nil, func(e element) error {
		if e.isBucket {
			buckets[string(e.key)] = e.value
		}
		return nil
	})
	const firstTransaction = 1
	if s.pages.transaction <= firstTransaction && len(buckets)+len(s.faults) == 0 && !hasJournalOrReceipt(s.dir) {
		return nil // the process that created it was killed before its first write
	}
	err = s.readMeta(buckets[string(metaBucket)])
	if err != nil {
		return err
	}
	s.readContent(buckets)
	s.readJournal()
	s.compareReceipt()
	return nil
}

// hasJournalOrReceipt reports whether the folder has the files that are made only after a database.
func hasJournalOrReceipt(dir string) bool {
	_, journalErr := os.Lstat(filepath.Join(dir, journalName))
	_, receiptErr := os.Lstat(filepath.Join(dir, receiptName))
	return journalErr == nil || receiptErr == nil
}

func (s *scan) readMeta(bucket extent) error {
	values := map[string][]byte{}
	s.pages.walkBucket(bucket, func(e element) (err error) {
		values[string(e.key)], err = s.pages.read(e.value)
		return err
	})
	s.id, s.epoch, s.digest = values[string(idKey)], values[string(epochKey)], values[string(digestKey)]
	var err error
	s.format, err = strconv.Atoi(string(values[string(formatKey)]))
	switch {
	case err != nil && !hasJournalOrReceipt(s.dir):
		return fmt.Errorf("%s is not a lockd store", filepath.Join(s.dir, fileName))
	case s.format > format:
		return fmt.Errorf("the store in %s has format %d and this lockd reads up to %d: upgrade lockd",
			s.dir, s.format, format)
	case s.format < 1, s.format == 1 && s.digest != nil:
		s.databaseFault(errors.New("its format is unreadable"))
	}
	if s.epoch != nil && len(s.epoch) != epochBytes {
		s.databaseFault(errors.New("its journal's epoch is unreadable"))
		s.epoch = nil
	}
	return nil
}

func (s *scan) readContent(buckets map[string]extent) {
	sequence := s.pages.walkBucket(buckets[string(keysBucket)], s.readEntry)
	s.checkpointed = backend.Revision(sequence)
	s.pages.walkBucket(buckets[string(pulsesBucket)], s.readPulse)
	s.pages.walkBucket(buckets[string(largeBucket)], func(e element) error {
		if s.large != nil {
			s.large[string(e.key)] = extent{offset: e.value.offset, size: e.value.size}
		}
		return nil
	})
	err := s.pages.checkFreelist()
	if err != nil {
		s.databaseFault(fmt.Errorf("its list of free pages is unreadable: %w", err))
	}
	matches := bytes.Equal(s.digest, s.sum.digest(s.id, s.epoch, s.checkpointed))
	if s.format >= 2 && !matches && len(s.faults) == 0 {
		s.databaseFault(errors.New("its keys are not those that were written: their checksums do not add up"))
	}
}

func (s *scan) readEntry(e element) error {
	entry, err := s.pages.read(e.value)
	if err != nil {
		return err
	}
	s.sum += sumOf(e.key, entry)
	if !isLarge(entry) {
		_, err = decodeEntry(e.key, entry, nil)
	}
	if err != nil {
		s.databaseFault(fmt.Errorf("the value of %.300q is not what was written", e.key))
	} else if s.entries != nil {
		s.entries[string(e.key)] = extent{offset: e.value.offset, size: e.value.size}
	}
	return nil
}

func (s *scan) readPulse(e element) error {
	if e.value.size != 8 {
		return errors.New("a TTL has another length")
	}
	ttl, err := s.pages.read(e.value)
	if err != nil {
		return err
	}
	s.sum += sumOf(e.key, ttl)
	s.pulses[string(e.key)] = time.Duration(bigEndian.Uint64(ttl))
	return nil
}

func (s *scan) readJournal() {
	revision, err := s.journal.replay(s.epoch, s.replayed)
	s.revision = max(s.checkpointed, revision)
	if err != nil {
		s.fault(err)
	} else if s.format == 1 && s.journal.blank {
		// Format 1 has no receipt, so this is the only sign of loss: a journal gets a commit as soon as it is made.
		s.fault(fmt.Errorf("the store was not closed, and %s, which should have its last commits, is blank",
			journalName))
	}
}

func (s *scan) compareReceipt() {
	last, err := readReceipt(filepath.Join(s.dir, receiptName))
	switch {
	case err != nil && (s.epoch == nil || s.format < 2):
		// A database that was closed is complete by itself, and format 1 had no receipt.
	case err != nil:
		s.fault(fmt.Errorf("the store was not closed, and nothing shows that its journal is complete; "+
			"keep the folder's files together: %w", err))
	case s.id != nil && !bytes.Equal(last.id, s.id):
		s.fault(fmt.Errorf("%s and %s belong to different stores", fileName, receiptName))
	case s.revision < last.revision:
		s.fault(fmt.Errorf("it has acknowledged %d commits, and %s and %s have only the first %d: "+
			"one of them is an older copy, or has lost its end", last.revision, fileName, journalName, s.revision))
	}
}

// damaged is the error for a folder that cannot be served. It says how to recover.
func damaged(dir string, cause error) error {
	return fmt.Errorf("%w: %s: %w\n"+
		"Fill a new folder from a backup with `lockd restore FILE --store NEW`, and serve that. "+
		"`lockd check --store DIR` says what is still whole in this one", backend.ErrDamaged, dir, cause)
}
