"""Reads the reports that a pipeline attaches to a plan: SARIF from scanners, and Infracost's JSON."""
