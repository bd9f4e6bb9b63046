// Credits an order in Redis, and speaks the protocol by hand. FORM is `broken` or `sound`.
// Run: credit HOST:PORT ORDER
package main

import (
	"bufio"
	"fmt"
	"log"
	"net"
	"os"
	"strings"
	"time"
)

// The mark and the credit are one command, so nothing can come between them.
const once = `if redis.call('SETNX', KEYS[1], 1) == 1 then redis.call('INCR', KEYS[2]) end return 1`

// ask sends a command whose reply is one line. Any failure ends the program, and its caller starts it again.
func ask(server net.Conn, words ...string) string {
	command := fmt.Sprintf("*%d\r\n", len(words))
	for _, word := range words {
		command += fmt.Sprintf("$%d\r\n%s\r\n", len(word), word)
	}
	server.SetDeadline(time.Now().Add(10 * time.Second))
	fmt.Fprint(server, command)
	reply, err := bufio.NewReader(server).ReadString('\n')
	if err != nil || strings.HasPrefix(reply, "-") {
		log.Fatal(words[0], " failed: ", reply, err)
	}
	return strings.TrimSpace(reply)
}

func main() {
	server, err := net.Dial("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	mark, credits := "done:"+os.Args[2], "credits:"+os.Args[2]
	if ask(server, "EXISTS", mark) == ":1" {
		return
	}
	if os.Getenv("FORM") == "sound" {
		ask(server, "EVAL", once, "2", mark, credits)
	} else {
		ask(server, "INCR", credits)
		ask(server, "SET", mark, "1")
	}
}
