package embedded

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
)

// bbolt trusts its file: on a damaged page it panics, loops, or later writes over live data. So the file is first
// read here, with every offset checked. These constants are version 2 of bbolt's layout.
const (
	boltMagic   = 0xED0CDAED
	boltVersion = 2

	pageHeader   = 16 // the page's number in 8 bytes, its kind in 2, a count in 2, and its overflow pages in 4
	elementBytes = 16
	bucketHeader = 16 // the root's page in 8 bytes, or 0 if the root follows, and the sequence in 8
	metaBytes    = 64

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
	bucketFlag   = 0x01

	noFreelist   = 1<<64 - 1
	longFreelist = 0xFFFF
)

var native = binary.NativeEndian

// boltMeta is one of the two pages from which the rest of the file is found.
type boltMeta struct {
	pageSize                           int64
	root, freelist, pages, transaction uint64
}

// pageReader reads a bbolt file that may be damaged anywhere.
type pageReader struct {
	boltMeta
	file *os.File
	size int64
	// claimed has the pages that have been reached. Reaching one twice is a fault, so a cycle ends the walk.
	claimed []bool
	// fault is told of each page that is skipped.
	fault func(error)
}

// extent is a run of bytes in the file. cached has its first bytes, if those have been read.
type extent struct {
	offset, size int64
	cached       []byte
}

// element is a key of a bucket, with where its value lies.
type element struct {
	key      []byte
	value    extent
	isBucket bool
}

var errNoMeta = errors.New("it does not start as a database does")

func newPageReader(file *os.File, fault func(error)) (*pageReader, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	r := &pageReader{file: file, size: info.Size(), fault: fault}
	found := false
	// The second meta page starts at the page size, which a damaged first one cannot tell.
	for offset := int64(0); offset <= 1<<24; offset = max(2*offset, 1024) {
		meta, valid := r.metaAt(offset)
		if valid && (!found || meta.transaction > r.transaction) {
			r.boltMeta, found = meta, true
		}
		if found && offset >= r.pageSize {
			break
		}
	}
	if !found {
		return nil, errNoMeta
	}
	present := uint64(r.size / r.pageSize)
	if present < r.pages {
		fault(fmt.Errorf("it is cut short: it has %d of its %d pages", present, r.pages))
	}
	r.claimed = make([]bool, min(present, r.pages))
	return r, nil
}

func (r *pageReader) metaAt(offset int64) (meta boltMeta, valid bool) {
	data, err := r.read(extent{offset: offset + pageHeader, size: metaBytes})
	if err != nil {
		return meta, false
	}
	sum := fnv.New64a()
	sum.Write(data[:metaBytes-8])
	meta = boltMeta{
		pageSize:    int64(native.Uint32(data[8:])),
		root:        native.Uint64(data[16:]),
		freelist:    native.Uint64(data[32:]),
		pages:       native.Uint64(data[40:]),
		transaction: native.Uint64(data[48:]),
	}
	valid = native.Uint32(data) == boltMagic && native.Uint32(data[4:]) == boltVersion &&
		native.Uint64(data[metaBytes-8:]) == sum.Sum64() && meta.pageSize >= 1024 &&
		(offset == 0 || offset == meta.pageSize)
	return meta, valid
}

func (r *pageReader) read(e extent) ([]byte, error) {
	if int64(len(e.cached)) >= e.size {
		return e.cached[:e.size], nil
	}
	data := make([]byte, e.size)
	_, err := r.file.ReadAt(data, e.offset)
	return data, err
}

var errOutside = errors.New("it points outside itself")

func (e extent) part(from, size int64) (extent, error) {
	if from+size > e.size {
		return extent{}, errOutside
	}
	return extent{e.offset + from, size, e.cached[min(from, int64(len(e.cached))):]}, nil
}

func (r *pageReader) readPart(e extent, from, size int64) ([]byte, error) {
	part, err := e.part(from, size)
	if err != nil {
		return nil, err
	}
	return r.read(part)
}

func (r *pageReader) claim(page uint64) error {
	if page < 2 || page >= uint64(len(r.claimed)) {
		return fmt.Errorf("there is no page %d", page)
	}
	if r.claimed[page] {
		return fmt.Errorf("page %d has two uses", page)
	}
	r.claimed[page] = true
	return nil
}

// node reads the first of a node's pages, and claims them all.
func (r *pageReader) node(page uint64) (extent, error) {
	err := r.claim(page)
	if err != nil {
		return extent{}, err
	}
	node := extent{offset: int64(page) * r.pageSize, size: r.pageSize}
	node.cached, err = r.read(node)
	if err != nil {
		return extent{}, err
	}
	overflow := uint64(native.Uint32(node.cached[12:]))
	if native.Uint64(node.cached) != page || page+overflow >= uint64(len(r.claimed)) {
		return extent{}, errors.New("its header is wrong")
	}
	for n := uint64(1); n <= overflow && err == nil; n++ {
		err = r.claim(page + n)
	}
	node.size *= int64(1 + overflow)
	return node, err
}

// walk visits, in order, the elements below a page. first is the key that its parent lists for it, or nil for a root.
func (r *pageReader) walk(page uint64, first []byte, visit func(element) error) {
	node, err := r.node(page)
	if err == nil {
		err = r.walkNode(node, first, visit)
	}
	if err != nil {
		r.fault(fmt.Errorf("page %d is unreadable: %w", page, err))
	}
}

func (r *pageReader) walkNode(node extent, first []byte, visit func(element) error) error {
	header, err := r.readPart(node, 0, pageHeader)
	if err != nil {
		return err
	}
	kind, count := native.Uint16(header[8:]), int64(native.Uint16(header[10:]))
	mayBeEmpty := kind == leafPage && first == nil
	if kind != leafPage && kind != branchPage || count == 0 && !mayBeEmpty {
		return errors.New("its header is wrong")
	}
	if kind == branchPage {
		r.prefetchChildren(node, count)
	}
	var previous []byte
	for i := range count {
		e, child, err := r.element(node, kind, pageHeader+i*elementBytes)
		if err != nil {
			return err
		}
		if bytes.Compare(e.key, previous) <= 0 || i == 0 && first != nil && !bytes.Equal(e.key, first) {
			// The values may be whole all the same, and each has a checksum of its own.
			r.fault(fmt.Errorf("the keys at byte %d are out of order", node.offset))
		}
		previous = e.key
		if kind == branchPage {
			r.walk(child, e.key, visit)
			continue
		}
		err = visit(e)
		if err != nil {
			return err
		}
	}
	return nil
}

// prefetchChildren asks for a branch's pages together. One at a time, a disk that is not cached would take minutes.
func (r *pageReader) prefetchChildren(branch extent, count int64) {
	for i := range count {
		_, child, err := r.element(branch, branchPage, pageHeader+i*elementBytes)
		if err == nil && child < uint64(len(r.claimed)) {
			prefetch(r.file, int64(child)*r.pageSize, r.pageSize)
		}
	}
}

// element reads the entry at an offset of a node. A branch's has a child's page in place of a value.
func (r *pageReader) element(node extent, kind uint16, at int64) (e element, child uint64, err error) {
	raw, err := r.readPart(node, at, elementBytes)
	if err != nil {
		return e, 0, err
	}
	field := func(n int) int64 { return int64(native.Uint32(raw[4*n:])) }
	if kind == branchPage {
		e.key, err = r.readPart(node, at+field(0), field(1))
		return e, native.Uint64(raw[8:]), err
	}
	e.isBucket = field(0)&bucketFlag != 0
	e.value, err = node.part(at+field(1)+field(2), field(3))
	if err != nil {
		return e, 0, err
	}
	e.key, err = r.readPart(node, at+field(1), field(2))
	return e, 0, err
}

// walkBucket visits the keys of a bucket that has none below it, and returns its sequence.
func (r *pageReader) walkBucket(bucket extent, visit func(element) error) (sequence uint64) {
	visitValue := func(e element) error {
		if e.isBucket {
			return errors.New("a value is marked as a bucket")
		}
		return visit(e)
	}
	header, err := r.readPart(bucket, 0, bucketHeader)
	if err != nil {
		r.fault(fmt.Errorf("the bucket at byte %d is unreadable: %w", bucket.offset, err))
		return 0
	}
	root := native.Uint64(header)
	if root != 0 {
		r.walk(root, nil, visitValue)
		return native.Uint64(header[8:])
	}
	err = r.walkInline(bucket, visitValue)
	if err != nil {
		r.fault(fmt.Errorf("the bucket at byte %d is unreadable: %w", bucket.offset, err))
	}
	return native.Uint64(header[8:])
}

// walkInline reads a small bucket, whose one leaf follows its header.
func (r *pageReader) walkInline(bucket extent, visit func(element) error) error {
	header, err := r.readPart(bucket, bucketHeader, pageHeader)
	if err != nil {
		return err
	}
	if native.Uint64(header) != 0 || native.Uint16(header[8:]) != leafPage {
		return errors.New("its header is wrong")
	}
	leaf, err := bucket.part(bucketHeader, bucket.size-bucketHeader)
	if err != nil {
		return err
	}
	return r.walkNode(leaf, nil, visit)
}

// checkFreelist makes sure, once all else has been walked, that no page in use is listed as free.
func (r *pageReader) checkFreelist() error {
	if r.freelist == noFreelist {
		return nil
	}
	node, err := r.node(r.freelist)
	if err != nil {
		return err
	}
	from, count := int64(pageHeader), uint64(native.Uint16(node.cached[10:]))
	if count == longFreelist {
		from, count = from+8, native.Uint64(node.cached[pageHeader:])
	}
	if native.Uint16(node.cached[8:]) != freelistPage || count > r.pages {
		return errors.New("its header is wrong")
	}
	pages, err := r.readPart(node, from, 8*int64(count))
	for ; err == nil && len(pages) > 0; pages = pages[8:] {
		err = r.claim(native.Uint64(pages))
	}
	return err
}
