package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Each tick brings ten orders, five payments and three changes of stock; every fifth also a change of a customer, and that one's visit.
const tick = 100 * time.Millisecond

var (
	inputTopics       = []string{"orders", "payments", "customers", "visits", "stock"}
	partitionsAtFirst = map[string]int32{"orders": shards, "payments": 2, "customers": 1, "visits": shards, "stock": 2}
)

// load makes a feed's input.
type load struct {
	*rand.Rand
	bytes            *rand.ChaCha8
	orders, payments int
	send             func(topic string, key int, value []byte)
}

// startLoad produces until stop is called, which returns once Kafka has every record.
func (f *feed) startLoad(ctx context.Context) (stop func() error, err error) {
	client, err := f.cluster.client(kgo.ProducerLinger(250*time.Millisecond), kgo.UnknownTopicRetries(-1), kgo.MaxBufferedRecords(1<<20))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, client.Close)
	l := &load{Rand: rand.New(rand.NewPCG(f.seed, 0)), bytes: rand.NewChaCha8([32]byte{byte(f.seed)})}
	l.send = func(topic string, key int, value []byte) {
		// The checker reads the input back from Kafka, so a record that fails here is simply no input.
		client.Produce(ctx, &kgo.Record{Topic: f.topic(topic), Key: []byte(strconv.Itoa(key)), Value: value}, func(_ *kgo.Record, err error) {
			if topic == "customers" && err == nil {
				// Only now is the change sure to be before its fact. The visit has the same customer and time.
				client.TryProduce(ctx, &kgo.Record{Topic: f.topic("visits"), Key: value, Value: value}, nil)
			}
		})
	}
	producing, halt := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ticks, clock := 0, time.Tick(tick); producing.Err() == nil; ticks++ {
			<-clock
			l.produce(ticks, time.Now())
		}
	}()
	return func() error {
		halt()
		<-done
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return client.Flush(ctx)
	}, nil
}

func (l *load) produce(ticks int, now time.Time) {
	at := now.UTC().Format("2006-01-02T15:04:05.000Z")
	for range 10 {
		l.orders++
		l.send("orders", l.orders, l.order(at))
	}
	for range 5 {
		// Some come before their order, and some too long after it.
		l.payments++
		l.send("payments", l.payments, fmt.Appendf(nil, `{"payment":%d,"order_id":%d,"happened_at":%q}`, l.payments, l.orders+100-l.IntN(500), at))
	}
	for range 3 {
		item := l.IntN(50)
		l.send("stock", item, l.stock(item))
	}
	if ticks%5 == 0 {
		customer := l.IntN(30)
		l.send("customers", customer,
			fmt.Appendf(nil, `{"customer":%d,"name":"name %d","city":"city %d","happened_at":%q}`, customer, l.IntN(3), l.IntN(2), at))
	}
}

// order is bad in one of four ways, four times in a hundred.
func (l *load) order(at string) []byte {
	product, quantity := l.IntN(100), 1+l.IntN(9)
	switch l.IntN(100) {
	case 0:
		return fmt.Appendf(nil, "not JSON %d", l.orders)
	case 1:
		at = "soon"
	case 2:
		quantity = 0
	case 3:
		product += 100
	}
	return fmt.Appendf(nil, `{"id":%d,"product":%d,"quantity":%d,"price":"%d.%02d","happened_at":%q}`,
		l.orders, product, quantity, l.IntN(500), l.IntN(100), at)
}

// stock is a tombstone one time in ten.
func (l *load) stock(item int) []byte {
	if l.IntN(10) == 0 {
		return nil
	}
	note := make([]byte, 1500)
	_, _ = l.bytes.Read(note)
	return fmt.Appendf(nil, `{"item":%d,"depot":%d,"units":%d,"note":%q}`, item, l.IntN(10), l.IntN(1000), base64.StdEncoding.EncodeToString(note))
}
