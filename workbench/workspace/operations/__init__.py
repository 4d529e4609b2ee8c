"""The caller' side of each step: it sends requests, and changes the project once they have succeeded."""
