"""The harness: experiments that turn inputs into result records, and the command that runs them."""
