package bucket

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// A role is asked for within these times. Off Amazon nothing answers at the machine's address, so that wait is short.
const podAnswersWithin, machineAnswersWithin = 10 * time.Second, 2 * time.Second

// identity finds credentials where Amazon's own tools do, whatever the bucket's endpoint. It is not the client's own
// chain, because that hides why a role could not be had, and goes on anonymously. The client calls it under a lock.
type identity struct {
	source  credentials.Provider // nil while it is anonymous
	hadRole bool
}

func (i *identity) IsExpired() bool { return i.source != nil && i.source.IsExpired() }

func (i *identity) Retrieve() (credentials.Value, error) {
	return i.RetrieveWithCredContext(new(credentials.CredContext))
}

func (i *identity) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	keys := &credentials.Chain{Providers: []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}}
	if given, err := keys.RetrieveWithCredContext(cc); err == nil && given.AccessKeyID != "" {
		i.source = keys
		return given, nil
	}
	switch {
	case os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		return i.assume(cc, "pod", os.Getenv("AWS_ENDPOINT_URL_STS"), podAnswersWithin)
	case os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") != "", os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") != "":
		return i.assume(cc, "pod", "", podAnswersWithin)
	case !strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true"):
		endpoint := strings.TrimSuffix(os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), "/")
		// Nothing says whether a machine has a role, but its having answered before.
		if role, err := i.assume(cc, "machine", endpoint, machineAnswersWithin); err == nil || i.hadRole {
			return role, err
		}
	}
	i.source = nil
	return credentials.Value{SignerType: credentials.SignatureAnonymous}, nil
}

// assume asks for a role's credentials. The endpoint is empty for the usual one.
func (i *identity) assume(cc *credentials.CredContext, whose, endpoint string, within time.Duration) (credentials.Value, error) {
	ctx, cancel := context.WithTimeout(cmp.Or(cc.Context, context.Background()), within)
	defer cancel()
	role := &credentials.IAM{Endpoint: endpoint}
	value, err := role.RetrieveWithCredContext(&credentials.CredContext{Client: cc.Client, Context: ctx})
	if err != nil {
		return value, fmt.Errorf("cannot get the credentials of the %s's role: %w", whose, err)
	}
	i.source, i.hadRole = role, true
	return value, nil
}
