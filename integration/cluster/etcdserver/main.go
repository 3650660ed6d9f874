// Command etcdserver is a current etcd as a process of its own, so that tests can kill and pause it.
// It takes etcd's --config-file and nothing else.
package main

import (
	"flag"
	"log"

	"go.etcd.io/etcd/server/v3/embed"
)

func main() {
	file := flag.String("config-file", "", "etcd's configuration")
	flag.Parse()
	config, err := embed.ConfigFromFile(*file)
	if err != nil {
		log.Fatal(err)
	}
	server, err := embed.StartEtcd(config)
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(<-server.Err())
}
