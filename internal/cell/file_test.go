package cell

import "testing"

func TestSplitUndoesJoin(t *testing.T) {
	for _, want := range []Content{
		{Info: []byte(`{"ID":"a","Info":"}"}`), Mark: []byte(`{"format":2}`)},
		{Info: []byte(`{}`), Mark: []byte(`{"format":2}`)},
		{Info: []byte("{ \"ID\": \"plain\" }\r\n")},
		{Info: []byte(`not JSON`)},
	} {
		got := Split(Join(want))
		if string(got.Info) != string(want.Info) || string(got.Mark) != string(want.Mark) {
			t.Errorf("got %s and %s, want %s and %s", got.Info, got.Mark, want.Info, want.Mark)
		}
	}
}
