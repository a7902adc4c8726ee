"""The service's settings, which are read from CLUSTERPROOF_* environment variables."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ByteSize, Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from clusterproof.errors import InputError
from clusterproof_store.names import OPERATOR
from clusterproof_store.redis_server.connection import validate_redis_url
from clusterproof_store.webhook_hosts import Host, parse_hosts

ENV_PREFIX = "CLUSTERPROOF_"


class Settings(BaseSettings):
    """The settings that the API and the workers share. docs/operations.md describes each."""

    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_ignore_empty=True)

    redis_url: Annotated[
        str,
        Field(pattern=r"^(redis|rediss|unix)://", repr=False),
        AfterValidator(validate_redis_url),
    ]
    check_redis_durability: bool = True
    webhook_hosts: Annotated[frozenset[Host], NoDecode] = frozenset()
    blobs: str | None = Field(default=None, pattern=r"^(s3://|[^:]*$)")
    redis_dir: Path | None = None
    max_queued_jobs: int = Field(default=20_000, ge=1)
    max_jobs_per_key: int | None = Field(default=None, ge=1)
    max_bytes_per_key: ByteSize | None = Field(default=None, gt=0)
    time_limit: int = Field(default=6 * 3600, ge=1)
    retention_days: float | None = Field(default=None, gt=0, le=1e5)
    log_level: Literal["info", "warning", "error"] = "info"

    @field_validator("webhook_hosts", mode="before")
    @classmethod
    def _parse_hosts(cls, value: object) -> object:
        return parse_hosts(value) if isinstance(value, str) else value

    def get_max_unfinished_jobs(self, owner: str) -> int:
        """Return the owner's limit. A named key defaults to half of `max_queued_jobs`."""
        if owner == OPERATOR:
            return self.max_queued_jobs
        return min(self.max_jobs_per_key or max(self.max_queued_jobs // 2, 1), self.max_queued_jobs)

    @classmethod
    def from_environment(cls, **overrides: Any) -> Self:
        """Read the settings, or raise an InputError that names each invalid variable."""
        try:
            return cls(**overrides)
        except ValidationError as error:
            messages = {str(issue["loc"][0]).upper(): issue["msg"] for issue in error.errors()}
            lines = (f"{ENV_PREFIX}{name}: {message}" for name, message in messages.items())
            raise InputError("; ".join(lines)) from None
