package remote

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"text/template"
	"time"
)

// functions are the template functions. They follow Orkestra's and not Sprig's, so the subject is the first
// argument. They accept any value, because a missing value has no type.
var functions = template.FuncMap{
	"default":   func(fallback, value any) any { return coalesce(value, fallback) },
	"coalesce":  coalesce,
	"empty":     empty,
	"notEmpty":  func(value any) bool { return !empty(value) },
	"ternary":   func(condition, yes, no any) any { return choose(!empty(condition) && condition != "false", yes, no) },
	"eqTernary": func(value, target, yes, no any) any { return choose(text(value) == text(target), yes, no) },

	"toLower":    ofText(strings.ToLower),
	"toUpper":    ofText(strings.ToUpper),
	"trimSpace":  ofText(strings.TrimSpace),
	"trim":       ofTexts(strings.Trim),
	"trimPrefix": ofTexts(strings.TrimPrefix),
	"trimSuffix": ofTexts(strings.TrimSuffix),
	"hasPrefix":  ofTexts(strings.HasPrefix),
	"hasSuffix":  ofTexts(strings.HasSuffix),
	"contains":   ofTexts(strings.Contains),
	"split":      ofTexts(strings.Split),
	"join":       limitedJoin,
	"replace":    replace,
	"repeat":     repeat,
	"printf":     limitedPrintf,

	printer:      text,
	"toInt":      func(value any) int64 { return int64(float(value)) },
	"toFloat":    float,
	"toBool":     ofText(toBool),
	"toJSON":     toJSON,
	"toBase64":   ofText(func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }),
	"fromBase64": fromBase64,
	"sha256sum":  ofText(func(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))) }),

	"add": arithmetic(func(a, b float64) float64 { return a + b }),
	"sub": arithmetic(func(a, b float64) float64 { return a - b }),
	"mul": arithmetic(func(a, b float64) float64 { return a * b }),
	"div": arithmetic(func(a, b float64) float64 { return a / b }),
	"min": arithmetic(math.Min),
	"max": arithmetic(math.Max),

	"timeSince": seconds(time.Since),
	"timeUntil": seconds(time.Until),
}

func ofText[R any](f func(string) R) func(any) R { return func(a any) R { return f(text(a)) } }

func ofTexts[R any](f func(string, string) R) func(any, any) R {
	return func(a, b any) R { return f(text(a), text(b)) }
}

func toBool(s string) bool {
	parsed, _ := strconv.ParseBool(s)
	return parsed
}

func toJSON(value any) (string, error) {
	data, err := json.Marshal(value)
	return string(data), err
}

func fromBase64(value any) (string, error) {
	data, err := base64.StdEncoding.DecodeString(text(value))
	return string(data), err
}

func empty(value any) bool {
	isTrue, _ := template.IsTrue(value)
	return !isTrue
}

// coalesce returns the first value that is not empty, else the last.
func coalesce(values ...any) (chosen any) {
	for _, chosen = range values {
		if !empty(chosen) {
			break
		}
	}
	return chosen
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func join(list, separator any) string {
	items := reflect.ValueOf(list)
	if items.Kind() != reflect.Slice {
		return text(list)
	}
	var texts []string
	for _, item := range items.Seq2() {
		texts = append(texts, text(item.Interface()))
	}
	return strings.Join(texts, text(separator))
}

func limitedJoin(list, separator any) (string, error) {
	items := reflect.ValueOf(list)
	if items.Kind() == reflect.Slice && items.Len()*len(text(separator)) > valueLimit {
		return "", errTooLong
	}
	return join(list, separator), nil
}

func replace(subject, old, replacement any) (string, error) {
	if strings.Count(text(subject), text(old))*len(text(replacement)) > OutputLimit {
		return "", errTooLong
	}
	return strings.ReplaceAll(text(subject), text(old), text(replacement)), nil
}

func repeat(subject, count any) (string, error) {
	times := max(float(count), 0)
	if times*float64(max(len(text(subject)), 1)) > OutputLimit {
		return "", errTooLong
	}
	return strings.Repeat(text(subject), int(times)), nil
}

var widths = regexp.MustCompile(`\d+|\*`)

// limitedPrintf refuses a format that could give too much, since each of its verbs can pad or repeat an argument.
func limitedPrintf(format string, args ...any) (string, error) {
	const widestPadding = 1_000_000 // That is the limit of package fmt.
	longest := 0
	for _, width := range widths.FindAllString(format, -1) {
		padding, err := strconv.Atoi(width)
		longest = max(longest, choose(err == nil, min(padding, widestPadding), widestPadding))
	}
	for _, arg := range args {
		longest = max(longest, len(text(arg)))
	}
	// A few verbs may give several times the size of a variable, because few formats come near this bound.
	if strings.Count(format, "%")*longest > 16*valueLimit {
		return "", errTooLong
	}
	return fmt.Sprintf(format, args...), nil
}

func float(value any) float64 {
	parsed, _ := number(text(value))
	return parsed
}

// arithmetic gives an integer where the result is whole, so that it compares with integers.
func arithmetic(operation func(a, b float64) float64) func(a, b any) (any, error) {
	return func(a, b any) (any, error) {
		result := operation(float(a), float(b))
		if math.IsInf(result, 0) || math.IsNaN(result) {
			return nil, errors.New("the result is no number")
		}
		return choose[any](result == float64(int64(result)), int64(result), result), nil
	}
}

// seconds measures from or to an RFC 3339 time. A missing one gives 0.
func seconds(measure func(time.Time) time.Duration) func(any) (int64, error) {
	return func(value any) (int64, error) {
		if text(value) == "" {
			return 0, nil
		}
		at, err := time.Parse(time.RFC3339, text(value))
		return int64(measure(at).Seconds()), err
	}
}
