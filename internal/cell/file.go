package cell

import (
	"bytes"
	"encoding/json"
	"slices"
)

// Join makes the body of a lock that is one file: Terraform's JSON object, with lockd's part as its field Lockd.
func Join(content Content) []byte {
	open, isObject := bytes.CutSuffix(bytes.TrimSpace(content.Info), []byte("}"))
	if content.Meta == nil || !isObject {
		return content.Info
	}
	field := `,"Lockd":`
	if string(bytes.TrimSpace(open)) == "{" {
		field = field[1:]
	}
	return slices.Concat(open, []byte(field), content.Meta, []byte("}"))
}

// Split undoes [Join]. A body without lockd's part is all Info.
func Split(body []byte) Content {
	var fields map[string]json.RawMessage
	err := json.Unmarshal(body, &fields)
	meta := fields["Lockd"]
	if err != nil || meta == nil {
		return Content{Info: body}
	}
	delete(fields, "Lockd")
	info, _ := json.Marshal(fields) // they were JSON a moment ago
	return Content{Info: info, Meta: meta}
}
