package demo

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"time"
)

var catalogue = []struct {
	product, category string
	cents             int
}{
	{"Espresso beans", "Coffee", 1450}, {"Filter roast", "Coffee", 990}, {"Hand grinder", "Equipment", 4900},
	{"Kettle", "Equipment", 3550}, {"Sencha", "Tea", 1200}, {"Assam", "Tea", 780},
	{"Stoneware mug", "Tableware", 1600}, {"Glass carafe", "Tableware", 2400}, {"Dark chocolate", "Sweets", 420},
}

var countries = []string{"de", " br", "US ", "pt", "jp", " Cn "}

func productsSQL() []string {
	rows := make([]string, len(catalogue))
	for i, item := range catalogue {
		rows[i] = fmt.Sprintf("(%d, '%s', '%s')", i+1, item.product, item.category)
	}
	return []string{
		"CREATE TABLE dim_product (product_id Int32, product String, category String) ENGINE MergeTree ORDER BY product_id",
		"INSERT INTO dim_product VALUES " + strings.Join(rows, ", "),
	}
}

type order struct {
	id, product, quantity, cents int
	status, country              string
	at                           time.Time
}

// shop makes up orders. Some are later shipped or cancelled, and a few are wrong.
type shop struct {
	random *rand.Rand
	lastID int
	open   []order
}

func newShop() *shop { return &shop{random: rand.New(rand.NewPCG(1, 2))} }

// write adds n records, as CSV with a header, of orders placed evenly between from and to.
func (s *shop) write(w io.Writer, n int, from, to time.Time) {
	fmt.Fprintln(w, "order_id,product_id,quantity,unit_price,status,country,ordered_at")
	for i := range n {
		o := s.next(from.Add(to.Sub(from) * time.Duration(i) / time.Duration(n)))
		fmt.Fprintf(w, "%d,%d,%d,%d.%02d,%s,%s,%s\n", o.id, o.product, o.quantity, o.cents/100, o.cents%100, o.status, o.country,
			o.at.UTC().Format("2006-01-02T15:04:05.000Z"))
	}
}

func (s *shop) next(now time.Time) order {
	const mostOpen = 200
	if len(s.open) >= mostOpen {
		o := s.open[0]
		if s.open, o.status = s.open[1:], "SHIPPED"; s.random.IntN(6) == 0 {
			o.status = "CANCELLED"
		}
		return o
	}
	s.lastID++
	item := s.random.IntN(len(catalogue))
	o := order{s.lastID, item + 1, 1 + s.random.IntN(4), catalogue[item].cents, "NEW", countries[s.random.IntN(len(countries))], now}
	switch {
	case s.lastID%4001 == 0:
		o.quantity = -o.quantity
	case s.lastID%3001 == 0:
		o.product, o.cents = 404, 2500
	case s.lastID%50 == 0:
		o.status = "TEST"
	case s.lastID%3 == 0:
		s.open = append(s.open, o)
	}
	return o
}
