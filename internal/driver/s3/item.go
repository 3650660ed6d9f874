package s3

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lockd/lockd/internal/awsclient"
	"github.com/lockd/lockd/internal/cell"
)

// The attributes of the table's items. lockd's part lies beside Info, since a field inside it breaks OpenTofu's
// force-unlock.
const (
	idAttribute     = "LockID"
	infoAttribute   = "Info"
	digestAttribute = "Digest"
	markAttribute   = "Lockd"
	noteAttribute   = "LockdNote"
)

// The IDs of the items that lie beside a lock end in these.
const digestIDSuffix, noteIDSuffix = "-md5", "-lockd-note"

type attributes = map[string]types.AttributeValue

// item is the [cell.Cell] in which dynamodb_table locks a state. It needs only GetItem, PutItem and DeleteItem.
type item struct {
	clients *awsclient.Clients
	// id is BUCKET/KEY.
	table, id string
	// alone is set if there is no lock file, whose refusal would show that S3 too turns the credentials away.
	alone bool
}

func (i item) Describe() cell.Description {
	return cell.Description{
		Name: leaseName(i.id), Address: "dynamodb://" + i.table + "/" + i.id, Path: i.id,
		ConditionalSwap: true, ConditionalDelete: true, NoWriteTime: true,
	}
}

func (i item) Read(ctx context.Context) (cell.Record, error) {
	found, now, err := i.get(ctx, i.id)
	if len(found) == 0 {
		return cell.Record{Now: now}, err
	}
	content := cell.Content{Info: textOf(found, infoAttribute), Meta: textOf(found, markAttribute)}
	return cell.Record{Version: versionOf(content), Content: content, Now: now}, nil
}

func (i item) Swap(ctx context.Context, old cell.Version, content cell.Content) (cell.Receipt, error) {
	row := attributes{idAttribute: stringValue(i.id), infoAttribute: stringValue(string(content.Info))}
	in := &dynamodb.PutItemInput{Item: row}
	if content.Meta != nil {
		row[markAttribute] = stringValue(string(content.Meta))
	}
	in.ConditionExpression, in.ExpressionAttributeValues = conditionOf(old)
	now, err := i.put(ctx, in)
	if err != nil {
		return cell.Receipt{}, err
	}
	return cell.Receipt{Version: versionOf(content), Now: now}, nil
}

func (i item) Delete(ctx context.Context, found cell.Record, _ time.Time) error {
	condition, values := conditionOf(found.Version)
	orGone := "attribute_not_exists(LockID) OR (" + *condition + ")"
	in := &dynamodb.DeleteItemInput{ConditionExpression: &orGone, ExpressionAttributeValues: values}
	return i.delete(ctx, i.id, in)
}

func (i item) ReadNote(ctx context.Context) ([]byte, error) {
	found, _, err := i.get(ctx, i.id+noteIDSuffix)
	return textOf(found, noteAttribute), err
}

func (i item) WriteNote(ctx context.Context, note []byte) error {
	row := attributes{idAttribute: stringValue(i.id + noteIDSuffix), noteAttribute: stringValue(string(note))}
	_, err := i.put(ctx, &dynamodb.PutItemInput{Item: row})
	return err
}

func (i item) DeleteNote(ctx context.Context) error {
	return i.delete(ctx, i.id+noteIDSuffix, &dynamodb.DeleteItemInput{})
}

// versionOf is the content itself, since an item has no version and a condition can compare only attributes.
func versionOf(content cell.Content) cell.Version {
	return cell.Version(strconv.Quote(string(content.Info)) + "\n" + string(content.Meta))
}

func conditionOf(version cell.Version) (*string, attributes) {
	if version == "" {
		return new("attribute_not_exists(LockID)"), nil
	}
	quoted, mark, _ := strings.Cut(string(version), "\n")
	info, _ := strconv.Unquote(quoted) // a version from elsewhere matches no lock
	if mark == "" {
		return new("Info = :info AND attribute_not_exists(Lockd)"), attributes{":info": stringValue(info)}
	}
	return new("Info = :info AND Lockd = :mark"), attributes{":info": stringValue(info), ":mark": stringValue(mark)}
}

func stringValue(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

// textOf returns nil unless the attribute is a string with something in it.
func textOf(found attributes, name string) []byte {
	value, isText := found[name].(*types.AttributeValueMemberS)
	if !isText || value.Value == "" {
		return nil
	}
	return []byte(value.Value[:min(len(value.Value), cell.MaxSize)])
}

func (i item) get(ctx context.Context, id string) (attributes, time.Time, error) {
	client, err := i.clients.DynamoDB(ctx)
	if err != nil {
		return nil, time.Time{}, err
	}
	key := attributes{idAttribute: stringValue(id)}
	out, err := client.GetItem(ctx, &dynamodb.GetItemInput{TableName: &i.table, Key: key, ConsistentRead: new(true)})
	if err != nil {
		return nil, time.Time{}, i.failure(err)
	}
	now, _ := awsmiddleware.GetServerTime(out.ResultMetadata) // zero if the server does not say
	return out.Item, now, nil
}

func (i item) put(ctx context.Context, in *dynamodb.PutItemInput) (time.Time, error) {
	client, err := i.clients.DynamoDB(ctx)
	if err != nil {
		return time.Time{}, err
	}
	in.TableName = &i.table
	out, err := client.PutItem(ctx, in)
	if err != nil {
		return time.Time{}, i.failure(err)
	}
	now, _ := awsmiddleware.GetServerTime(out.ResultMetadata)
	return now, nil
}

func (i item) delete(ctx context.Context, id string, in *dynamodb.DeleteItemInput) error {
	client, err := i.clients.DynamoDB(ctx)
	if err != nil {
		return err
	}
	in.TableName, in.Key = &i.table, attributes{idAttribute: stringValue(id)}
	_, err = client.DeleteItem(ctx, in)
	return i.failure(err)
}

func (i item) failure(err error) error {
	code := awsclient.Code(err)
	switch {
	case code == "ConditionalCheckFailedException":
		return cell.ErrChanged
	case code == "AccessDeniedException" && i.alone:
		// The tool may still have the right to write the state, so it must stay halted, and not be stopped gently.
		return errors.New(shortError(err).Error())
	}
	return shortError(err)
}
