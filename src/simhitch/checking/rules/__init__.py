"""The rules, grouped by subject. Every `Rule` in these modules is found and run."""
