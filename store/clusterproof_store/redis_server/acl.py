"""The allowlist of Redis commands that the service runs, and a check of the user's permissions."""

import json

import redis

from clusterproof_store.errors import StartupError
from clusterproof_store.names import build_key

# This name matches both the key pattern and the channel pattern of the rules.
KEY = build_key("ended")
# The required commands, grouped by arguments that are valid for them. A permission check needs a
# well-formed call: the wrong number of arguments crashes Valkey 9.1.0.
COMMANDS_BY_ARGUMENTS: dict[tuple[str, ...], str] = {
    (): "exec info multi ping time",
    ("0",): "scan script|load",
    (KEY,): (
        "decr del exists get hgetall hkeys hlen hvals incr llen lpop rpop scard smembers "
        "srandmember subscribe unlink zcard zpopmin"
    ),
    (KEY, "0"): (
        "brpop evalsha expire hdel hexists hget hmget hscan hstrlen lpush publish rpush sadd set "
        "sismember srem zrem zscore"
    ),
    (KEY, "0", "0"): (
        "getrange hincrby hincrbyfloat hset hsetnx lrem zadd zrange zrangebyscore "
        "zremrangebyrank zrevrange zrevrangebyscore"
    ),
}
REQUIRED_CALLS = {
    command: [*command.split("|"), *arguments]
    for arguments, commands in COMMANDS_BY_ARGUMENTS.items()
    for command in commands.split()
}
# Workers only log a denied BGREWRITEAOF, and only some URL options need the other two.
OPTIONAL_COMMANDS = ["bgrewriteaof", "client|setname", "select"]
ALLOWED_COMMANDS = sorted([*REQUIRED_CALLS, *OPTIONAL_COMMANDS])
# docs/operations.md repeats these rules.
ACL_RULES = "~clusterproof:* &clusterproof:* -@all +" + " +".join(ALLOWED_COMMANDS)

FIND_DENIED_SCRIPT = """
local denied = {}
for command, arguments in pairs(cjson.decode(ARGV[1])) do
  if not redis.acl_check_cmd(unpack(arguments)) then table.insert(denied, command) end
end
return denied
"""


def validate_permissions(client: redis.Redis) -> None:
    """Raise StartupError, naming the commands, if the client's user may not run a required one."""
    if denied := client.register_script(FIND_DENIED_SCRIPT)(args=[json.dumps(REQUIRED_CALLS)]):
        raise StartupError(
            f"the Redis user may not run {b', '.join(sorted(denied)).decode().upper()} on the keys "
            f"or channels clusterproof:*; give it the ACL rules {ACL_RULES}"
        )
