"""The full-screen application that `show` and `watch` share. Only this package imports prompt-toolkit."""
