"""From a source to a policy file and a report."""
