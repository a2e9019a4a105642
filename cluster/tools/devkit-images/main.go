// devkit-images gives devkit's Python code three things that only containerd's Go libraries do well.
//
//	devkit-images read ARCHIVE LAYOUT     turn what `docker save` wrote into an OCI layout
//	devkit-images unpack FOLDER LAYER...  lay the layers over each other in FOLDER/root
//	devkit-images serve SOCKET CONTAINERD PULLER ARCHIVE
//	                                      be the kubelet's image service
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	switch {
	case len(args) == 3 && args[0] == "read":
		return read(ctx, args[1], args[2])
	case len(args) >= 2 && args[0] == "unpack":
		return unpack(ctx, args[1], args[2:])
	case len(args) == 5 && args[0] == "serve":
		return serve(ctx, args[1], args[2], args[3], args[4])
	}
	return errors.New("usage: devkit-images read|unpack|serve ARGUMENT...")
}
