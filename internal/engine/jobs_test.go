package engine_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"streamer/internal/command/produce"
	"streamer/test/enginetest"
	"streamer/test/testenv"
)

func TestFlightsSurviveAKilledProcess(t *testing.T) {
	t.Parallel()
	job, err := os.ReadFile(testenv.Shared(t, "jobs/flights.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	// Frequent commits put the kill in the middle of the input on a machine of any speed.
	f := enginetest.New(t, strings.NewReplacer("name: flights\n", "commit_rows: 4000\n", "topic: ", "topic: ${NAME}-").Replace(string(job)))
	f.Env["DATA"] = testenv.Shared(t, "data")
	f.Topic("weather", 4)
	f.Topic("flights", 4)
	first, second := f.Spawn(enginetest.Child{}), f.Spawn(enginetest.Child{Point: "inserting", Nth: 20, Signal: syscall.SIGKILL})
	_, connected := f.Open()
	for name, key := range map[string][]string{"weather": {"origin", "time_hour"}, "flights": nil} {
		_, err := produce.Run(t.Context(), connected.Kafka, nil, produce.Options{
			Topic: f.Name + "-" + name, File: testenv.Shared(t, "data/nycflights13/"+name+".csv.gz"), Key: key,
		})
		f.Must(err)
	}
	second.WaitKilled()
	if f.Query("SELECT count() < 328521 FROM fact_flights") != "1" {
		t.Error("the kill came after the last flight")
	}
	f.Spawn(enginetest.Child{UntilEnd: true}).Wait()
	first.Signal(syscall.SIGTERM)
	first.Wait()

	f.Expect("SELECT count(), count(time_hour) FROM fact_flights", "328521\t326993")
	f.Expect("SELECT sum(flights), sum(total_delay) FROM airport_hourly_delay", "328521\t4152200")
	f.Expect("SELECT error_step, count(), uniqExact(*) FROM flight_errors GROUP BY 1", "FIL_flown\t8255\t8255")
	hours := func(sql string) string {
		return "SELECT count(), sum(cityHash64(toString(tuple(*)))) FROM (" + sql + ")"
	}
	f.Expect(hours(`SELECT origin, toUnixTimestamp(window_start), flights, arrived, delayed, total_delay, worst_airline, visibility, precipitation
		FROM airport_hourly_delay`),
		f.Query(hours(`SELECT origin, toUnixTimestamp(toStartOfHour(sched_dep)), count(), count(arr_delay), countIf(dep_delay > 15), sum(dep_delay),
		argMax(airline, (dep_delay, airline)), min(visib), max(precip) FROM fact_flights GROUP BY 1, 2`)))
	expectNoDeadLetters(f)
}
