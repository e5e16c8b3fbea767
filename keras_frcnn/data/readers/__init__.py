"""One module for each annotation format. Each turns files into entries, and opens no image."""
