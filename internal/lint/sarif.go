package lint

import (
	"net/url"
	"path/filepath"
	"slices"
)

const (
	sarifSchema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
	projectURL  = "https://github.com/lockd/lockd"
)

// The part of SARIF 2.1.0 that a report fills in.
type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver sarifDriver `json:"driver"`
		} `json:"tool"`
		Invocations []sarifInvocation `json:"invocations"`
		Results     []sarifResult     `json:"results"`
	}
	sarifDriver struct {
		Name           string      `json:"name"`
		InformationURI string      `json:"informationUri"`
		Rules          []sarifRule `json:"rules"`
	}
	sarifRule struct {
		ID               string    `json:"id"`
		ShortDescription sarifText `json:"shortDescription"`
		FullDescription  sarifText `json:"fullDescription"`
		Help             sarifText `json:"help"`
		Configuration    struct {
			Level Severity `json:"level"`
		} `json:"defaultConfiguration"`
	}
	sarifText struct {
		Text     string `json:"text"`
		Markdown string `json:"markdown,omitempty"`
	}
	sarifInvocation struct {
		Successful    bool           `json:"executionSuccessful"`
		Notifications []sarifMessage `json:"toolExecutionNotifications,omitempty"`
	}
	sarifMessage struct {
		Level     Severity        `json:"level"`
		Message   sarifText       `json:"message"`
		Locations []sarifLocation `json:"locations"`
	}
	sarifResult struct {
		RuleID    string `json:"ruleId"`
		RuleIndex int    `json:"ruleIndex"`
		sarifMessage
		Related []sarifLocation `json:"relatedLocations,omitempty"`
		Fixes   []sarifFix      `json:"fixes,omitempty"`
	}
	sarifLocation struct {
		Physical struct {
			Artifact sarifArtifact `json:"artifactLocation"`
			Region   sarifRegion   `json:"region,omitzero"`
		} `json:"physicalLocation"`
	}
	sarifArtifact struct {
		URI string `json:"uri"`
	}
	// A region with only a start line is that whole line, without its line end.
	sarifRegion struct {
		StartLine int `json:"startLine"`
	}
	sarifFix struct {
		Description sarifText     `json:"description"`
		Changes     []sarifChange `json:"artifactChanges"`
	}
	sarifChange struct {
		Artifact     sarifArtifact      `json:"artifactLocation"`
		Replacements []sarifReplacement `json:"replacements"`
	}
	sarifReplacement struct {
		Deleted  sarifRegion `json:"deletedRegion"`
		Inserted sarifText   `json:"insertedContent"`
	}
)

func newSARIF(r *Report) sarifLog {
	run := sarifRun{Results: []sarifResult{}, Invocations: []sarifInvocation{{Successful: !r.failed}}}
	run.Tool.Driver = sarifDriver{Name: "lockd lint", InformationURI: projectURL}
	for _, rule := range rules {
		described := sarifRule{ID: rule.name, ShortDescription: sarifText{Text: rule.finds},
			FullDescription: sarifText{Text: rule.why},
			Help:            sarifText{rule.text(), rule.markdown()}}
		described.Configuration.Level = rule.severity
		run.Tool.Driver.Rules = append(run.Tool.Driver.Rules, described)
	}
	for _, f := range r.Findings {
		run.Results = append(run.Results, newSARIFResult(f))
	}
	for _, s := range r.Skipped {
		run.Invocations[0].Notifications = append(run.Invocations[0].Notifications,
			sarifMessage{Warning, sarifText{Text: "skipped: " + s.Reason}, sarifLocations(s.File, 0)})
	}
	return sarifLog{sarifSchema, "2.1.0", []sarifRun{run}}
}

func newSARIFResult(f Finding) sarifResult {
	result := sarifResult{
		RuleID:    f.Rule,
		RuleIndex: slices.IndexFunc(rules, func(r rule) bool { return r.name == f.Rule }),
		sarifMessage: sarifMessage{f.Severity, sarifText{Text: f.Message + ". " + f.Fix},
			sarifLocations(f.File, f.Line)},
	}
	for _, p := range f.Places {
		result.Related = append(result.Related, sarifLocations(p.File, p.Line)...)
	}
	if len(f.Patch) > 0 {
		change := sarifChange{Artifact: newSARIFArtifact(f.File)}
		for _, r := range f.Patch {
			change.Replacements = append(change.Replacements,
				sarifReplacement{sarifRegion{r.Line}, sarifText{Text: r.Text}})
		}
		result.Fixes = []sarifFix{{sarifText{Text: f.advice}, []sarifChange{change}}}
	}
	return result
}

func sarifLocations(file string, line int) []sarifLocation {
	var location sarifLocation
	location.Physical.Artifact, location.Physical.Region = newSARIFArtifact(file), sarifRegion{line}
	return []sarifLocation{location}
}

func newSARIFArtifact(file string) sarifArtifact {
	uri := url.URL{Path: filepath.ToSlash(filepath.Clean(file))}
	if filepath.IsAbs(file) {
		uri.Scheme = "file"
	}
	return sarifArtifact{uri.String()}
}
