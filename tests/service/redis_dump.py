"""Dump a Redis database as plain commands, which every version of Redis and Valkey can load."""

import socket
from itertools import chain

import redis


def iter_restore_commands(client):
    for key in sorted(client.keys()):
        match client.type(key):
            case b"hash":
                yield [b"HSET", key, *chain.from_iterable(client.hgetall(key).items())]
            case b"zset":
                entries = client.zrange(key, 0, -1, withscores=True)
                pairs = ((repr(score).encode(), member) for member, score in entries)
                yield [b"ZADD", key, *chain.from_iterable(pairs)]
            case b"set":
                yield [b"SADD", key, *client.smembers(key)]
            case b"list":
                yield [b"RPUSH", key, *client.lrange(key, 0, -1)]
            case b"string":
                yield [b"SET", key, client.get(key)]


def dump_append_only_file(redis_directory):
    """Serialize the server that listens in `redis_directory`, without this host's name."""
    hostname, parts = f"@{socket.gethostname()}".encode(), []
    for command in iter_restore_commands(
        redis.Redis(unix_socket_path=f"{redis_directory}/redis.sock")
    ):
        arguments = [argument.replace(hostname, b"@host") for argument in command]
        parts.append(b"*%d\r\n" % len(arguments))
        parts += [b"$%d\r\n%b\r\n" % (len(argument), argument) for argument in arguments]
    return b"".join(parts)
