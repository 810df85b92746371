"""The server behind `view`: the site over HTTP, rebuilt when its sources change. No route runs an eval or writes."""
