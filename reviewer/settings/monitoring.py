"""Settings for logs and metrics."""

from reviewer.operations.log_format import TEXT_FORMAT
from reviewer.settings.environment import env
from reviewer.settings.variables import wrong

METRICS_TOKEN: str = env.str("METRICS_TOKEN", "")
if 0 < len(METRICS_TOKEN) < 16:
    raise wrong("METRICS_TOKEN", "at least 16 characters long. Make one with `openssl rand -hex 32`")

_format = env.choice("LOG_FORMAT", "text", ["text", "json"])
_level = env.choice("LOG_LEVEL", "info", ["debug", "info", "warning", "error"]).upper()
LOG_REQUESTS: bool = env.bool("LOG_REQUESTS", _format == "json")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"format": TEXT_FORMAT},
        "json": {"()": "reviewer.operations.log_format.JsonFormatter"},
    },
    "filters": {"hide_paths": {"()": "reviewer.operations.logs.HidePaths"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": _format, "filters": ["hide_paths"]}},
    # Libraries stay at warnings: below that, some of them log credentials.
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"reviewer": {"level": _level}, "django.request": {"level": "ERROR"}},
}
