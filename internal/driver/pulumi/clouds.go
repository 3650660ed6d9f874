package pulumi

import "errors"

func (place) openGCS(string) (store, error) { return nil, errors.New("lockd cannot reach gs://") }

func (place) openAzure() (store, error) { return nil, errors.New("lockd cannot reach azblob://") }
