// Renders a template as nvkind does, with Go's own engine: render TEMPLATE VALUES_AS_JSON
package main

import (
	"encoding/json"
	"log"
	"os"
	"text/template"
)

func main() {
	var values any
	if err := json.Unmarshal([]byte(os.Args[2]), &values); err != nil {
		log.Fatal(err)
	}
	parsed := template.Must(template.ParseFiles(os.Args[1])).Option("missingkey=error")
	if err := parsed.Execute(os.Stdout, values); err != nil {
		log.Fatal(err)
	}
}
