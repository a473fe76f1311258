//go:build !linux

// Command node needs Linux.
package main

import "log"

func main() { log.Fatal("the test node needs Linux") }
