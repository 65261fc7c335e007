"""The moderator's console: static files, crisis resources and the demo."""
