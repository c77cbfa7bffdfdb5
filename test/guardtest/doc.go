// Package guardtest holds tests that run the real binary against secured services, and on input past its limits.
//
// Those that need the broker of compose/secure.sh and a real redis-server run under make test-real.
// STREAMER_TEST_BINARY names a binary to use in place of a newly built one.
package guardtest
