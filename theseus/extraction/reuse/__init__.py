"""Running IE units so that they copy the mentions of unchanged text, and planning how they do it."""
