"""The clients that send a request: `direct` for the built-in providers, over `http`, and `litellm_api` for others.

Each is imported when a call first misses the cache.
"""
