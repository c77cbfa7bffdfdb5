package batch

import (
	"fmt"
	"strings"
	"testing"
)

func TestMapWithAKeyTwiceIsRefused(t *testing.T) {
	for _, others := range []int{0, 40} {
		text := `{"k":1`
		for i := range others {
			text += fmt.Sprintf(`,"%d":1`, i)
		}
		c := NewColumn(MapOf(Of(Integer)))
		if err := (TextReader{}).Append(c, []byte(text+"}")); err != nil {
			t.Fatal(err)
		}
		if err := (TextReader{}).Append(c, []byte(text+`,"k":2}`)); err == nil || !strings.Contains(err.Message, `"k" twice`) || c.Len() != 1 {
			t.Errorf("among %d other keys: got %v and %d rows", others, err, c.Len())
		}
	}
}
