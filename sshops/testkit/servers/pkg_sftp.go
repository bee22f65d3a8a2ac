// Serves SFTP on stdin and stdout with pkg/sftp, as Tailscale SSH does.
package main

import (
	"io"
	"log"
	"os"

	"github.com/pkg/sftp"
)

type stdio struct {
	io.Reader
	io.WriteCloser
}

func main() {
	server, err := sftp.NewServer(stdio{os.Stdin, os.Stdout})
	if err == nil {
		err = server.Serve()
	}
	if err != nil && err != io.EOF {
		log.Fatal(err)
	}
}
