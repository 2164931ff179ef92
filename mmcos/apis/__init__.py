"""What the commands do, as functions. Import the module that you need: some load torch."""
