"""Arguments and printing. Each command imports its work only when it runs."""
