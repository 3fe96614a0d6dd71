"""Options, results and errors. Nothing here imports torch, so that `--help` is quick."""
