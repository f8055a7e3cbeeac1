"""Groups that are looked up in Slack, in PagerDuty or by a command, and accounts that were deactivated."""
