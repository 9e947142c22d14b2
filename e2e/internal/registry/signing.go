package registry

import (
	"bytes"
	"errors"
	"strings"
	"sync"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// signingKey is RSA, which every version of the tools can verify.
var signingKey = sync.OnceValues(func() (*openpgp.Entity, error) {
	return openpgp.NewEntity("procsafe test registry", "", "", &packet.Config{RSABits: 2048})
})

func sign(message []byte) ([]byte, error) {
	key, err := signingKey()
	if err != nil {
		return nil, err
	}
	var signature bytes.Buffer
	err = openpgp.DetachSign(&signature, key, bytes.NewReader(message), nil)
	return signature.Bytes(), err
}

type publicKey struct {
	ID    string `json:"key_id"`
	Armor string `json:"ascii_armor"`
}

var armoredKey = sync.OnceValues(func() (publicKey, error) {
	key, err := signingKey()
	if err != nil {
		return publicKey{}, err
	}
	var text strings.Builder
	encoder, err := armor.Encode(&text, openpgp.PublicKeyType, nil)
	if err != nil {
		return publicKey{}, err
	}
	err = errors.Join(key.Serialize(encoder), encoder.Close())
	return publicKey{ID: key.PrimaryKey.KeyIdString(), Armor: text.String()}, err
})
