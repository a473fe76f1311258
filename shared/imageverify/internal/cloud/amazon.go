package cloud

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"oras.land/oras-go/v2/registry/remote/auth"
)

// regionPattern is strict, because anyone can have a host such as 123456789012.dkr.ecr.s3.amazonaws.com.
const regionPattern = `[a-z]{2}(?:-[a-z]+)+-\d+`

var (
	ecrHost = regexp.MustCompile(`^\d{12}\.dkr[.-]ecr(-fips)?\.(` + regionPattern + `)\.(?:amazonaws\.com(?:\.cn)?|on\.aws)$`)
	kmsHost = regexp.MustCompile(`^(?:[a-z0-9-]+\.)?kms(?:-fips)?\.` + regionPattern + `\.(?:(?:vpce\.)?amazonaws\.com(?:\.cn)?|api\.aws)$`)
	kmsARN  = regexp.MustCompile(`^arn:aws[a-z-]*:kms:(` + regionPattern + `):`)
)

// amazonCall is a request in the JSON protocol of AWS.
type amazonCall struct {
	service, target string
	// prefix is the first part of the usual host. The endpoint replaces that host, and the region has a default.
	prefix, endpoint, region string
	body                     map[string]string
}

func callAmazon[T any](ctx context.Context, c *Clouds, call amazonCall) (answer T, err error) {
	settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(call.region))
	if err != nil {
		return answer, err
	}
	if settings.Region == "" {
		return answer, errors.New("it names no region, and AWS_REGION is not set")
	}
	credentials, err := settings.Credentials.Retrieve(ctx)
	if err != nil {
		return answer, err
	}
	endpoint := "https://" + call.prefix + "." + settings.Region + ".amazonaws.com"
	if settings.BaseEndpoint != nil {
		endpoint = *settings.BaseEndpoint
	} else if strings.HasPrefix(settings.Region, "cn-") {
		endpoint += ".cn"
	}
	body, err := json.Marshal(call.body)
	if err != nil {
		return answer, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, cmp.Or(call.endpoint, endpoint), bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	request.Header.Set("Content-Type", "application/x-amz-json-1.1")
	request.Header.Set("X-Amz-Target", call.target)
	sum := sha256.Sum256(body)
	if err := v4.NewSigner().SignHTTP(ctx, credentials, request, hex.EncodeToString(sum[:]), call.service, settings.Region, time.Now()); err != nil {
		return answer, err
	}
	return send[T](c, request)
}

func (c *Clouds) amazonLogin(ctx context.Context, host string) (auth.Credential, error) {
	parts := ecrHost.FindStringSubmatch(host)
	call := amazonCall{
		service: "ecr", target: "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken", prefix: "api.ecr", region: parts[2], body: map[string]string{},
	}
	if parts[1] != "" {
		call.prefix = "ecr-fips"
	}
	answer, err := callAmazon[struct {
		AuthorizationData []struct{ AuthorizationToken []byte }
	}](ctx, c, call)
	if err != nil {
		return auth.EmptyCredential, err
	}
	for _, data := range answer.AuthorizationData {
		if user, password, found := strings.Cut(string(data.AuthorizationToken), ":"); found {
			return auth.Credential{Username: user, Password: password}, nil
		}
	}
	return auth.EmptyCredential, errors.New("ECR gave no token")
}

// amazonKey reads [ENDPOINT]/KEY, where the key is an ID, an alias or the ARN of either.
func (c *Clouds) amazonKey(ctx context.Context, reference string) (crypto.PublicKey, error) {
	host, id, _ := strings.Cut(reference, "/")
	if id == "" {
		return nil, errors.New("want awskms://[ENDPOINT]/KEY")
	}
	call := amazonCall{service: "kms", target: "TrentService.GetPublicKey", prefix: "kms", body: map[string]string{"KeyId": id}}
	if arn := kmsARN.FindStringSubmatch(id); arn != nil {
		call.region = arn[1]
	}
	if host != "" {
		call.endpoint = "https://" + host
		if err := c.checkAmazonEndpoint(call.endpoint); err != nil {
			return nil, err
		}
	}
	answer, err := callAmazon[struct{ PublicKey []byte }](ctx, c, call)
	if err != nil {
		return nil, err
	}
	return x509.ParsePKIXPublicKey(answer.PublicKey)
}

// checkAmazonEndpoint keeps a signed request, with its session token, from a host that only a policy chose.
func (c *Clouds) checkAmazonEndpoint(endpoint string) error {
	target, err := url.Parse(endpoint)
	if err != nil || kmsHost.MatchString(target.Host) {
		return err
	}
	port, _ := strconv.ParseUint(cmp.Or(target.Port(), "443"), 10, 16)
	if err := c.list.CheckHost(target.Hostname(), uint16(port)); err != nil {
		return fmt.Errorf("its endpoint is not Amazon's, and %w", err)
	}
	return nil
}
