"""Code that runs inside pods. The host imports only `agent.contract` from here."""
