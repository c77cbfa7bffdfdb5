package console

import (
	"context"
	"slices"
	"sync"
	"time"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/internal/kafka"
	"streamer/topology"
)

const (
	// Kafka is asked often while a page is open, and else only enough for the charts to have a past.
	watchedEvery, unwatchedEvery = time.Second, 10 * time.Second
	askTimeout                   = 5 * time.Second
	historySpan                  = time.Hour
	leastRateSpan                = 10 * time.Second
)

// watch follows the status of all of a topology's processes, as Kafka has it.
type watch struct {
	mu      sync.Mutex
	asked   time.Time // by a page
	latest  reading
	failure error     // of the last try
	earlier []reading // a few, the oldest first, for rates
	history []moment
}

// reading is a status, of which nothing changes once it has been taken.
type reading struct {
	at time.Time
	deployment.Status
	rates map[string]map[string]float64 // rows a second, by step and outcome
}

// moment is one point of the charts. Its maps are by source.
type moment struct {
	At  int64            `json:"at"` // in ms
	Lag map[string]int64 `json:"lag"`
	// Age is that of the newest committed record, in seconds.
	Age  map[string]float64 `json:"age"`
	Rate map[string]float64 `json:"rate"`
}

func (w *watch) keep(ctx context.Context, t *topology.Topology, client *kafka.Client) {
	// Counts jump at each commit, so a rate must span several.
	rateSpan := max(leastRateSpan, 3*t.CommitEvery)
	ticker := time.NewTicker(watchedEvery)
	defer ticker.Stop()
	for tried := (time.Time{}); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if w.wanted(tried) {
			tried = time.Now()
			status, err := readStatus(ctx, client, t)
			w.add(reading{at: time.Now(), Status: status}, err, rateSpan)
		}
	}
}

func (w *watch) wanted(tried time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(tried) >= unwatchedEvery || time.Since(w.asked) < 3*watchedEvery
}

func readStatus(ctx context.Context, client *kafka.Client, t *topology.Topology) (deployment.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	deployed, err := deployment.Find(ctx, client, t.Name)
	if err != nil {
		return deployment.Status{}, err
	}
	return deployed.Status(ctx, t.Args())
}

func (w *watch) add(now reading, failure error, rateSpan time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure = failure; failure != nil {
		return
	}
	for len(w.earlier) > 1 && now.at.Sub(w.earlier[1].at) >= rateSpan {
		w.earlier = w.earlier[1:]
	}
	if len(w.earlier) > 0 {
		now.rates = ratesSince(w.earlier[0], now)
	}
	if len(w.earlier) == 0 || now.at.Sub(w.earlier[len(w.earlier)-1].at) >= rateSpan/20 {
		w.earlier = append(w.earlier, now)
	}
	w.latest = now
	w.history = append(w.after(now.at.Add(-historySpan).UnixMilli()), now.moment())
}

func ratesSince(then, now reading) map[string]map[string]float64 {
	rates := map[string]map[string]float64{}
	for step, outcomes := range now.Counts {
		rates[step] = map[string]float64{}
		for outcome, rows := range outcomes {
			// A rebuild starts the counts again.
			rates[step][outcome] = float64(max(rows-then.Counts[step][outcome], 0)) / now.at.Sub(then.at).Seconds()
		}
	}
	return rates
}

func (r reading) moment() moment {
	m := moment{At: r.at.UnixMilli(), Lag: map[string]int64{}, Age: map[string]float64{}, Rate: map[string]float64{}}
	for _, source := range r.Sources {
		if source.Lag != nil {
			m.Lag[source.Source] = *source.Lag
		}
		if !source.Newest.IsZero() {
			m.Age[source.Source] = max(r.at.Sub(source.Newest).Round(time.Millisecond).Seconds(), 0)
		}
		if r.rates != nil {
			m.Rate[source.Source] = r.rates[source.Source][flow.In]
		}
	}
	return m
}

// after returns the history that is later than a time in ms. Its moments never change.
func (w *watch) after(ms int64) []moment {
	first, _ := slices.BinarySearchFunc(w.history, ms+1, func(m moment, ms int64) int { return int(m.At - ms) })
	return w.history[first:]
}

// look returns what is known now, and keeps it fresh for a while.
func (w *watch) look(since int64) (latest reading, history []moment, failure error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.asked = time.Now()
	return w.latest, w.after(since), w.failure
}
