package policy

// NoReportsLabel keeps a policy's results out of policy reports, unless it is "false".
const NoReportsLabel = "reports.kyverno.io/disabled"
