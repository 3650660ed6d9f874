package lease

// InvalidError reports a request that breaks a rule, and so cannot succeed as it is.
type InvalidError struct{ Reason string }

func (e *InvalidError) Error() string { return e.Reason }
