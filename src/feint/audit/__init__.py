"""What both tasks share above the numerical core: the attack registry, the audit and the hardening run."""
