# The globals that Redis adds to Lua 5.1, as far as the script uses them.
base: lua51
globals:
  ARGV:
    any: true
  cjson.decode:
    args: [{ type: string }]
  cjson.encode:
    args: [{ type: any }]
  cjson.null:
    property: read-only
  redis.call:
    args: [{ type: "..." }]
  redis.pcall:
    args: [{ type: "..." }]
  redis.sha1hex:
    args: [{ type: string }]
