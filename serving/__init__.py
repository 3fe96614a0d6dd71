"""The front doors: the command line and the HTTP server."""
