"""Which new rows lie outside what a model has seen, and which columns have drifted."""
