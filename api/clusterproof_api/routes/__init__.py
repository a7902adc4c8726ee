"""The routes under /v1, one module per resource.

A route's name is public: it is its Prometheus label and part of its OpenAPI operation ID. It
defaults to the function's name, so a renamed function must set `name=` to the former one.
"""
