"""The store's atomic state transitions: one Lua script, and a typed Python method for each."""
