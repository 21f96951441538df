"""What each page shows. Everything here blocks, and only reads."""
