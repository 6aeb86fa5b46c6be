"""Multi-frame object detectors: data, models, attacks, the audit and hardening."""
