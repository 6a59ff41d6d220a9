// Package crd holds the generated CustomResourceDefinitions.
package crd

import "embed"

// Files holds one file per CRD, named by its plural.
//
//go:embed *.yaml
var Files embed.FS
