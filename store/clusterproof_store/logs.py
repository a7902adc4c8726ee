"""Structured logging: one JSON object per line on standard error, for libraries too."""

import logging
import traceback

import structlog
from structlog.stdlib import ProcessorFormatter
from structlog.typing import ExcInfo, Processor


def configure_logs(level: str) -> None:
    """Configure structlog and `logging`. The service logs at `level`, and libraries at WARNING."""
    processors: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.ExceptionRenderer(_format_traceback),
    ]
    renderer = structlog.processors.JSONRenderer()
    handler = logging.StreamHandler()
    handler.setFormatter(ProcessorFormatter(renderer, foreign_pre_chain=processors))
    # Below WARNING, libraries log URLs and task arguments.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    # The process pool's logger does not propagate to the root logger.
    pool_logger = logging.getLogger("multiprocessing")
    pool_logger.handlers, pool_logger.propagate = [handler], False
    logging.captureWarnings(True)
    structlog.configure(
        [*processors, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(handler.stream),
        cache_logger_on_first_use=True,
    )


def _format_traceback(exc_info: ExcInfo) -> str:
    """Format the frames and the exception type. The message is omitted: it may quote user data."""
    error_type, _, frames = exc_info
    return "".join([*traceback.format_tb(frames), getattr(error_type, "__name__", "")])
