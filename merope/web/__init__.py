"""The read-only web view: a server on loopback, JSON from `insight`, and one static page that draws it."""
