package cell

import "testing"

func TestSplitUndoesJoin(t *testing.T) {
	for _, want := range []Content{
		{Info: []byte(`{"ID":"a","Info":"}"}`), Meta: []byte(`{"format":2}`)},
		{Info: []byte(`{}`), Meta: []byte(`{"format":2}`)},
		{Info: []byte("{ \"ID\": \"plain\" }\r\n")},
		{Info: []byte(`not JSON`)},
	} {
		got := Split(Join(want))
		if string(got.Info) != string(want.Info) || string(got.Meta) != string(want.Meta) {
			t.Errorf("got %s and %s, want %s and %s", got.Info, got.Meta, want.Info, want.Meta)
		}
	}
}
