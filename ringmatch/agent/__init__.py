"""The LangGraph graphs, their state, the verifiers and the planners."""
