"""Code that runs inside pods. The host never imports it."""
