"""Policy as code, evaluated by Open Policy Agent."""
