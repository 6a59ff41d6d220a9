package gitops

import (
	"encoding/base64"
	"regexp"
	"strings"

	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
)

// A value is opaque if SOPS has encrypted it, or if it has a variable without a value. Either travels as a mark
// through patches, variables and charts, and is found in the finished object.

const encryptedPrefix = "ENC[AES256_GCM,"

var (
	opaque     = regexp.MustCompile(`ENC\[AES256_GCM,[^\]]*\]|(?i:UNSET)\[(\w+)\]`)
	notInNames = regexp.MustCompile(`[^a-z0-9]+`)
)

func unsetMark(variable string) string { return "UNSET[" + variable + "]" }

func isEncryptedWhole(object manifest.Document) bool {
	return strings.HasPrefix(object.GetKind(), encryptedPrefix)
}

// conceal notes an object's opaque values, and gives it placeholders that pass for a name or an image's tag.
func conceal(object *manifest.Document) {
	// Flux removes this when it decrypts.
	if _, isEncrypted := object.Object["sops"].(map[string]any); isEncrypted {
		delete(object.Object, "sops")
	}
	found := map[string]string{}
	if data, isMap := object.Object["data"].(map[string]any); isMap && object.GetKind() == "Secret" {
		// A generator has encoded what SOPS wrote.
		for key, text := range dataOf(*object) {
			if _, isEncoded := data[key]; isEncoded && opaque.MatchString(text) {
				found["data."+key], data[key] = readable(text), base64.StdEncoding.EncodeToString([]byte("unknown"))
			}
		}
	}
	object.MapScalars(func(field string, value any) any {
		text, _ := value.(string)
		if !strings.Contains(text, "[") || !opaque.MatchString(text) {
			return value
		}
		found[field] = readable(text)
		return opaque.ReplaceAllStringFunc(text, placeholder)
	})
	if len(found) > 0 {
		object.Origin.Opaque, object.Origin.IsInexact = found, true
	}
}

func placeholder(mark string) string {
	variable := strings.ToLower(opaque.FindStringSubmatch(mark)[1])
	return strings.Trim("unknown-"+notInNames.ReplaceAllString(variable, "-"), "-")
}

// readable writes a variable's mark as the user has written it.
func readable(text string) string {
	return opaque.ReplaceAllStringFunc(text, func(mark string) string {
		if variable := opaque.FindStringSubmatch(mark)[1]; variable != "" {
			return "${" + variable + "}"
		}
		return mark
	})
}
