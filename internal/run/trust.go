package run

import "github.com/lockd/lockd/internal/tfhttp"

// TrustVariable is [tfhttp.TrustVariable].
const TrustVariable = tfhttp.TrustVariable

// Trust is [tfhttp.Trust].
var Trust = tfhttp.Trust
