package tabular_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/actord/actord/runtime/tabular"
)

func Example() {
	file := strings.NewReader(`Boiler room, March
Sensor;Temp (°C)
north;91,5
south;broken
`)
	const sensor, celsius = 0, 1
	rows, err := tabular.NewReader(file, tabular.Options{Columns: []tabular.Column{
		sensor:  {Names: []string{"sensor"}},
		celsius: {Names: []string{"temperature", "temp"}, Kind: tabular.Number},
	}})
	if err != nil {
		log.Fatal(err)
	}
	for {
		row, err := rows.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			log.Fatal(err)
		}
		if value, err := row.Number(celsius); err != nil {
			fmt.Printf("line %d: %v\n", row.Line, err)
		} else {
			fmt.Println(row.Text(sensor), value)
		}
	}
	// Output:
	// north 91.5
	// line 4: temperature "broken" is not a number
}
