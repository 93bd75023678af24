"""Evaluates Rego policies with Open Policy Agent, as conftest does. No Django."""
