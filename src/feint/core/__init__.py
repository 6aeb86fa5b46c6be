"""What every domain shares: budgets, the attack step, the engine, training and storage."""
