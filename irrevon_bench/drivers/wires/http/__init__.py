"""The HTTP wire: the only place that knows statuses, paths and headers. It never retries."""
