"""Change detection as a pure function of the previous state, an observation and the agent's rules."""
