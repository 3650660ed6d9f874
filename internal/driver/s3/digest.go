package s3

import (
	"context"
	"crypto/md5"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"

	"github.com/lockd/lockd/internal/text"
)

// staleDigest says what is wrong and how to mend it, if the digest in DynamoDB is not that of the state. Terraform
// writes it after the state, and refuses to read a state that does not match. It returns "" if it cannot tell.
func (s state) staleDigest(ctx context.Context) string {
	if s.backend.Table == "" {
		return ""
	}
	id := s.path() + digestIDSuffix
	found, _, err := s.item().get(ctx, id)
	stored := string(textOf(found, digestAttribute))
	if err != nil || stored == "" {
		return ""
	}
	actual, err := s.digest(ctx)
	if err != nil || actual == "" || actual == stored {
		return ""
	}
	type attribute struct{ S string }
	mended, _ := json.Marshal(struct{ LockID, Digest attribute }{attribute{id}, attribute{actual}}) // only strings
	return fmt.Sprintf("the digest in DynamoDB is not that of %s, so Terraform will refuse to read the state. "+
		"A run that is killed between writing the two leaves them so, and the state is then the newer. "+
		"If nobody has changed the state by hand, mend the digest: aws dynamodb put-item --table-name %s --item %s",
		s.bucket.address(s.key), text.ShellWord(s.backend.Table), text.ShellWord(string(mended)))
}

// digest returns "" for an empty object, which is no state.
func (s state) digest(ctx context.Context) (string, error) {
	out, err := s.bucket.get(ctx, s.key)
	if err != nil {
		return "", err
	}
	defer out.Body.Close()
	hash := md5.New()
	size, err := io.Copy(hash, out.Body)
	if err != nil || size == 0 {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}
