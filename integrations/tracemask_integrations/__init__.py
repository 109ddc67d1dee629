"""An adapter per framework, and one for HTTP. tracemask finds them by entry point."""
