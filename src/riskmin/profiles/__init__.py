"""What a model remembers of its training columns, as summaries. `monitoring` holds new rows against them."""
