"""The CPU back end. `source` holds the kernels, `native` loads their machine code, `backend` calls them."""
