// Package storetest tests the real client against the real server, with a stand-in API server or a real folder.
// The tests run on in-memory connections under a fake clock, with production timings.
package storetest
