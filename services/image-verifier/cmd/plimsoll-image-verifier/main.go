// Command plimsoll-image-verifier reads images from their registries and verifies their signatures, for the other services.
package main

import (
	"github.com/plimsoll-io/plimsoll/services/image-verifier/internal/app"
	"github.com/plimsoll-io/plimsoll/shared/service"
)

func main() { service.Main(app.Spec()) }
