"""The web UI: the scripts in assets/, which call the API, and the private routes under /web."""
