package contract

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"os"
	"slices"
)

// Greetings are what a visit writes to each partition.
var Greetings = []string{"zero", "one", "two"}

// Login is one line of a visit's input.
type Login struct {
	Bootstrap, Topic, Protocol       string
	Authority, Certificate           string
	Mechanism, User, Password, Token string
}

// TLS is nil if the login's protocol has none.
func (login Login) TLS() *tls.Config {
	if login.Protocol == "SASL_PLAINTEXT" {
		return nil
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(Must(os.ReadFile(login.Authority)))
	if login.Certificate != "" {
		config.Certificates = []tls.Certificate{Must(tls.LoadX509KeyPair(login.Certificate, login.Certificate))}
	}
	return config
}

func visitAll(visitor Visitor) {
	var visits []chan []string
	for decoder := json.NewDecoder(os.Stdin); decoder.More(); {
		var login Login
		Check(decoder.Decode(&login))
		values := make(chan []string)
		go func() { values <- visitor.Visit(login) }()
		visits = append(visits, values)
	}
	for _, values := range visits {
		Emit(slices.Sorted(slices.Values(<-values)))
	}
}
