"""One client for each format that providers speak. Each takes a request, and gives a reply, in OpenAI's format.

Importing a client's module may import its SDK, so `endpoints` does that only for a request that must be sent.
"""
